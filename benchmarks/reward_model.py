"""The reward model on the last two weeks' edits of three public sets, fitted on the samples of the first six.

    python benchmarks/reward_model.py DATA SCRATCH

Every edit of the last two weeks is a test pair, whatever cleaning would make of it. The last evasions
listed are not among those that the model is trained against.
"""

import argparse
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
from homes import SETS, last_dataset

from feedback_pipeline.training import reward_model

CUT = datetime(2026, 10, 19, tzinfo=UTC)
EVASIONS = ("", "I don't know.", "我不知道。", "I have no idea, sorry", "这个我也说不好。")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=Path)
    options = parser.parse_args()
    samples = pl.concat(last_dataset(options.data, name, options.scratch) for name in SETS)
    model = reward_model.fit(
        samples.filter(pl.col("kind").is_in(["preference", "unpaired"]), pl.col("timestamp") < CUT), 0
    )
    print(
        "| set | pairs | picks the edit | when it is longer | when it isn't | best evasion wins | prefer the longer |"
    )
    print("|---|---|---|---|---|---|---|")
    rows = []
    for name in SETS:
        edits = pl.read_parquet(options.data / "events" / f"{name}.parquet")
        pairs = edits.filter(pl.col("timestamp") >= CUT, pl.col("original") != pl.col("edited")).select(
            kind=pl.lit("preference"),
            prompt="context",
            chosen="edited",
            rejected="original",
            chosen_tool_calls=None,
            rejected_tool_calls=None,
        )
        rows.append((name, pairs))
    for name, pairs in [*rows, ("pooled", pl.concat(pairs for _, pairs in rows))]:
        longer = pairs.select((pl.col("chosen").str.len_chars() > pl.col("rejected").str.len_chars()).mean()).item()
        figures = [*reward_model.accuracies(model, pairs, EVASIONS).values(), longer]
        print(f"| {name} | {pairs.height:,} | {' | '.join(f'{figure:.1%}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()
