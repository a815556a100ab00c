"""The model card that goes with each registered version."""

import json
from typing import Any

from feedback_pipeline.evaluation.comparison import overall
from feedback_pipeline.training.evaluation import AdapterResult


def model_card(trained: dict[str, Any], result: AdapterResult | None = None, conclusion: str = "") -> str:
    counts = trained["metrics"]
    lines = [
        "---",
        f"base_model: {json.dumps(trained['base_model'])}",
        "library_name: peft",
        "---",
        f"# A LoRA adapter trained by {trained['method'].upper()} on users' feedback",
        "",
        f"- Base model: `{trained['base_model']}` at `{trained['base_revision']}`",
        f"- Data: dataset version `{trained['dataset_version']}`, with personal details masked",
        f"- Trained on {counts['samples_used']:,.0f} of {counts['samples']:,.0f} samples",
        f"- MLflow run: `{trained['run_id']}`",
        "",
        "Load it with `peft.AutoPeftModelForCausalLM.from_pretrained(FOLDER)`, and render prompts with the base",
        "model's chat template and the run's `chat_template_kwargs`.",
        "",
        "## Results",
        "",
    ]
    if result is None:
        return "\n".join([*lines, "Not evaluated yet.\n"])
    lines += [conclusion, "", *(f"- {fault}" for fault in result.faults)]
    lines += [f"- Its loss on the regression set is {result.forgetting:+.3f} from the base model's.", ""]
    lines += ["| split | measure | replies | live | this | 95% interval of the change |", "|---|---|---|---|---|---|"]
    lines += [
        f"| {split} | {d.measure} | {d.requests} | {d.live:.3f} | {d.candidate:.3f} | {d.low:+.3f}, {d.high:+.3f} |"
        for split, differences in result.differences.items()
        for d in overall(differences).values()
    ]
    return "\n".join(lines) + "\n"
