"""The stages and verdicts that the release log stores."""

from enum import StrEnum


class Stage(StrEnum):
    """What a verdict is about (offline, canary, trial or live), or where a change puts a release."""

    OFFLINE = "offline"
    WAITING = "waiting"
    CANARY = "canary"
    TRIAL = "trial"
    LIVE = "live"
    ENDED = "ended"
    ROLLED_BACK = "rolled_back"
    RULE_RETIRED = "rule_retired"
    RULE_RESTORED = "rule_restored"


OF_ONE_RULE = (Stage.RULE_RETIRED, Stage.RULE_RESTORED)
"""These move no release."""


class VerdictKind(StrEnum):
    ADVANCE = "advance"
    HOLD = "hold"
    ROLLBACK = "rollback"
    INVALID = "invalid"
    OVERRIDE = "override"
    """A person's promotion, which had no verdict of the gate's."""
