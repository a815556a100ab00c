"""Putting each pattern's fixes on its draft. Only drafts that no person has touched are changed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from feedback_pipeline.contract.fix import Fix
from feedback_pipeline.rules.fixes.backtest import SentReply, backtest
from feedback_pipeline.rules.fixes.judging import chosen
from feedback_pipeline.rules.store import EVIDENCE, Backtest, RuleRecord, RuleStatus


@dataclass(frozen=True)
class Proposal:
    fixes: list[Fix]
    members: frozenset[str]
    """The `content_hash` of each of the pattern's edits."""


def with_fixes(
    rules: Sequence[RuleRecord], proposals: Mapping[str, Proposal], replies: Sequence[SentReply], least: int
) -> Iterator[RuleRecord]:
    """The drafts that change. A fix that a person has turned down isn't drafted again."""
    refused = {fix for rule in rules for fixes in rule.refused_fixes for fix in fixes}
    for draft in (rule for rule in rules if rule.is_untouched):
        names = [draft.pattern_id or ""] if draft.fixes_from is None else draft.fixes_from
        its = [proposals[name] for name in names if name in proposals]
        found = [chosen(proposal.fixes, replies, proposal.members, least) for proposal in its]
        fixes = tuple(dict.fromkeys(fix for of_pattern, _ in found for fix in of_pattern))
        fired, agreed = sum(one.fired for _, one in found), sum(one.agreed for _, one in found)
        fixes = fixes if refused.isdisjoint(fixes) else ()
        figure = Backtest(saving=backtest(fixes, replies), fired=fired, agreed=agreed) if fixes else None
        if not draft.in_prompt:
            yield draft.moved(RuleStatus.RETIRED, EVIDENCE, "Fixes now go on the draft of their pattern.")
        elif set(fixes) == set(draft.fixes):
            yield draft.model_copy(update={"backtest": figure})
        else:
            reason = "Newer edits changed its fixes." if draft.fixes else "Fixes were found for it."
            yield draft.moved(RuleStatus.DRAFT, EVIDENCE, reason, fixes=fixes, backtest=figure)
