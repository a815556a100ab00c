"""A picture of a release's intervals over its looks."""

import io

from matplotlib.figure import Figure

from feedback_pipeline.rollout.log import Decision
from feedback_pipeline.rollout.verdict import GUARDRAILS


def intervals_png(decisions: list[Decision], metric: str) -> bytes | None:
    """None until a look has measured something."""
    names = [name for name in (metric, *GUARDRAILS) if any(isinstance(d.metrics.get(name), dict) for d in decisions)]
    if not names:
        return None
    figure = Figure(figsize=(3.2 * len(names), 2.8), dpi=90, layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        offset = 0.0
        for stage in ("canary", "trial"):
            looks = [d.metrics for d in decisions if d.stage == stage and isinstance(d.metrics.get(name), dict)]
            if looks:
                days = [offset + look["hours"] / 24 for look in looks]
                change = [100 * (look[name]["candidate"] - look[name]["control"]) for look in looks]
                reach = [
                    [abs(100 * look[name][end] - mid) for look, mid in zip(looks, change, strict=True)]
                    for end in ("low", "high")
                ]
                axes.errorbar(days, change, reach, marker="o", markersize=3, capsize=2, label=stage)
                offset = days[-1]
        axes.axhline(0, color="grey", linewidth=1)
        axes.set(title=name.replace("_", " "), xlabel="days in test")
    figure.axes[0].set_ylabel("candidate − control, points")
    figure.axes[0].legend()
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()
