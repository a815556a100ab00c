"""A test's plan: the rollout settings with nothing left open, as they stand when it starts and until it ends."""

from typing import Any, Literal, Self

from pydantic import ConfigDict

from feedback_pipeline.settings import Count, Rollout, Share


class Plan(Rollout):
    """Its defaults are for experiments that come without one, as those that 0.2 started do."""

    model_config = ConfigDict(extra="ignore")  # the release log outlives any one setting

    unit: Literal["user", "session"] = "user"
    or_user: bool = False
    """As in the release file. It is set where no traffic has shown which ids the assistant sends."""
    canary_share: Share = 0.05
    trial_share: Share = 0.2
    planned_units: Count = 5000

    @classmethod
    def of(cls, settings: Rollout, **chosen: Any) -> Self:
        """`chosen` takes the place of any setting, unless it is None."""
        given = settings.model_dump(exclude_none=True) | {name: v for name, v in chosen.items() if v is not None}
        canary = given.get("canary_share", 0.05)
        trial = given.get("trial_share", max(canary, min(0.2, 1 - given.get("control_share", 0))))
        return cls(**given | {"canary_share": min(canary, trial), "trial_share": trial})

    def shares(self, stage: str) -> tuple[float, float]:
        """The candidate's and the control's."""
        share = self.canary_share if stage == "canary" else self.trial_share
        return share, min(self.control_share or 1, 1 - share)
