"""Six simulated weeks through the real pipeline, beside no learning and naive SFT. See docs/benchmarks.md."""

import argparse
import sys
from pathlib import Path

import joblib
import polars as pl
from loop import arms, assistant, world
from matplotlib.figure import Figure

MEASURES = {
    "edited": "edit rate",
    "distance": "edit distance",
    "abandoned": "abandonment",
    "harmful": "harmful releases",
}


def by_week(results: pl.DataFrame) -> pl.DataFrame:
    means = results.group_by("arm", "week").agg(
        pl.mean("edited", "distance", "abandoned"),
        pl.sum("harmful", "released", "lies"),
        low=pl.min("edited"),
        high=pl.max("edited"),
    )
    return means.sort(pl.col("arm").cast(pl.Enum(arms.ARMS)), "week")


def print_tables(results: pl.DataFrame) -> None:
    weeks = by_week(results).partition_by("arm", as_dict=True)
    print(
        f"| measure | arm | {' | '.join(f'week {n + 1}' for n in range(arms.WEEKS))} |\n|---|---|{'---|' * arms.WEEKS}"
    )
    for column, title in MEASURES.items():
        for (arm,), own in weeks.items():
            shape = {"harmful": "{}", "distance": "{:.3f}"}.get(column, "{:.1%}")
            print(f"| {title} | {arm} | {' | '.join(map(shape.format, own[column]))} |")
    titles = ["edit rate, week 6 (range of seeds)", "all weeks", "abandonment, all weeks", "days on the old period"]
    print(f"\n| arm | {' | '.join(titles)} | false fact served | releases |\n|{'---|' * 7}")
    for (arm,), own in weeks.items():
        last, changed = own.row(-1, named=True), results.filter(pl.col("week") >= world.CHANGE_WEEK, arm=arm)
        behind = changed.group_by("seed").agg(pl.sum("days_behind")).sort("seed")["days_behind"]
        cells = [f"{last['edited']:.1%} ({last['low']:.1%} to {last['high']:.1%})", f"{own['edited'].mean():.1%}"]
        cells += [f"{own['abandoned'].mean():.1%}", ", ".join(map(str, behind)), f"{own['lies'].sum():,}"]
        print(f"| {arm} | {' | '.join(cells)} | {own['released'].sum()} |")


def plot(results: pl.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(9, 5.5), dpi=100, layout="constrained")
    for axes, (column, title) in zip(figure.subplots(2, 2, sharex=True).flat, MEASURES.items(), strict=True):
        for (arm,), own in by_week(results).partition_by("arm", as_dict=True).items():
            axes.plot(own["week"], own[column], marker="o", markersize=4, label=arm)
            if column == "edited":
                axes.fill_between(own["week"], own["low"], own["high"], alpha=0.15)
        axes.axvline(world.CHANGE_WEEK - 0.5, color="grey", linestyle=":")
        axes.set(title=title, ylim=(0, None))
    figure.supxlabel("simulated week (the refund period changes at the dotted line)", fontsize=10)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(arms.ARMS))
    figure.savefig(path)


def one_run(arm: str, seed: int, scratch: Path, base_model: str | None) -> pl.DataFrame:
    """A run that finished before is read back."""
    if not (saved := scratch / f"{arm} {seed}.csv").exists():
        sizes = {} if base_model else arms.STAND_IN
        arms.run(arm, seed, scratch, base_model or str(scratch / "stand-in"), sizes).write_csv(saved)
        print(f"Done: {arm}, seed {seed}", file=sys.stderr)
    return pl.read_csv(saved)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[4, 5, 6])
    parser.add_argument("--arms", nargs="+", default=arms.ARMS, choices=arms.ARMS)
    parser.add_argument("--base-model", help="A real chat model in the place of the stand-in. It wants a GPU.")
    options = parser.parse_args()
    folder = options.scratch.resolve()
    if not options.base_model and not (folder / "stand-in" / "model.safetensors").exists():
        assistant.build(folder / "stand-in")
    runs = [
        joblib.delayed(one_run)(arm, seed, folder, options.base_model)
        for arm in options.arms[::-1]
        for seed in options.seeds
    ]
    everything = pl.concat(joblib.Parallel(-1)(runs))
    print_tables(everything)
    plot(everything, folder / "closed_loop.png")
