import numpy as np
import polars as pl
import pytest

from feedback_pipeline.contract.fix import Replace
from feedback_pipeline.rules.effect import Served, contrast, served_by
from feedback_pipeline.rules.store import HistoryEntry, RuleRecord


def arm(rng, name):
    """25 editors, of whom some correct far more than others."""
    chances = np.repeat(rng.beta(1, 4, 25), 40)
    voters = np.repeat([f"{name}{n}" for n in range(25)], 40)
    return pl.DataFrame({"voter": voters, "has_mistake": rng.random(len(chances)) < chances})


def test_the_interval_holds_no_effect_as_often_as_it_says_though_editors_differ():
    rng = np.random.default_rng(0)
    found = [contrast(arm(rng, "a"), arm(rng, "b")) for _ in range(150)]
    assert 0.9 <= np.mean([own.low <= 0 <= own.high for own in found]) < 1


@pytest.mark.parametrize("known", [{"changes": ["“30” → “14”"]}, {"fixes": [Replace(old=["30 days"], new="14 days")]}])
def test_a_rule_harms_where_an_editor_undoes_it(known):
    history = [HistoryEntry(status="active", actor="gate")]
    rule = RuleRecord(agent_id="a", text="14 days.", author="ana", scope="", encoder="", history=history, **known)
    rows = [
        (True, False, None, None),
        (True, False, "It is 14 days.", "It is 14 days, Ann."),
        (True, True, "It is 30 days.", "It is 14 days."),
        (True, False, "It is 14 days.", "It is 30 days."),
        (False, True, None, None),
    ]
    replies = pl.DataFrame(rows, schema=["had_rule", "has_mistake", "original", "edited"], orient="row")
    assert served_by(rule, replies) == Served(replies=4, helped=2, missed=1, harmed=1)
