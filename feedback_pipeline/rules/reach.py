"""How many of the requests that a rule is for would get it."""

from collections.abc import Sequence

from feedback_pipeline.client.injection import Selector
from feedback_pipeline.client.vectors import MAX_TOKENS
from feedback_pipeline.contract.release import Release
from feedback_pipeline.encoders.running import embed
from feedback_pipeline.rules.store import IN_FORCE, Reach, RuleRecord
from feedback_pipeline.settings import Rules


def reach_of(rule: RuleRecord, rules: Sequence[RuleRecord], requests: Sequence[str], settings: Rules) -> Reach:
    """As the client would choose, among this rule and those in force."""

    def picks(among: Sequence[RuleRecord]) -> int:
        limits = {"max_rules": settings.max_injected, "rule_tokens": settings.token_budget}
        release = Release.model_validate({"release_id": "", "rules": [record.released() for record in among]} | limits)
        selector = Selector(release, lambda text: embed(rule.encoder, [text], MAX_TOKENS)[0])
        return sum(
            any(selected.rule_id == rule.rule_id for selected in selector.select(request)) for request in requests
        )

    rivals = [
        other
        for other in rules
        if other.status in IN_FORCE and other.rule_id not in (rule.rule_id, *rule.replaces)
        if other.in_prompt and (not other.scopes or other.encoder == rule.encoder)
    ]
    inside = picks([rule])
    reached = picks([*rivals, rule]) if rivals else inside
    return Reach(reached=reached, crowded_out=inside - reached, requests=len(requests))
