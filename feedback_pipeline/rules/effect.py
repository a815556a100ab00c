"""What became of a rule's mistake once the rule was served: in its test, since it went live, and reply by reply."""

from dataclasses import dataclass
from math import hypot

import polars as pl
import scipy

from feedback_pipeline.client.fixing import Fixer
from feedback_pipeline.patterns.examples import ChangeExample
from feedback_pipeline.rules.store import RuleRecord

_WEEKS_BEFORE = 4


@dataclass(frozen=True)
class Rate:
    value: float
    low: float
    high: float
    replies: int


@dataclass(frozen=True)
class Contrast:
    """Rates per reply. The interval is of `with_it` less `without`, at 95%."""

    without: Rate
    with_it: Rate
    low: float
    high: float

    @property
    def verdict(self) -> str:
        if self.high < 0:
            return "faded"
        return "grew" if self.low > 0 else "shows no clear change"

    def said(self, without: str, with_it: str) -> str:
        before, after = self.without, self.with_it
        return (
            f"{100 * before.value:.1f} per 100 replies {without} (of {before.replies:,}), and {100 * after.value:.1f} "
            f"{with_it} (of {after.replies:,}); the difference is {100 * self.low:+.1f} to {100 * self.high:+.1f} (95%)"
        )


@dataclass(frozen=True)
class Served:
    """The replies that had the rule in their prompt, or that its fixes changed."""

    replies: int
    helped: int
    """They didn't need its correction."""
    missed: int
    harmed: int
    """An editor took back what the rule asks for."""


def rate_of(replies: pl.DataFrame) -> Rate:
    """Wilson's interval on the effective sample size, since one editor's replies are correlated."""
    count, value = replies.height, int(replies["has_mistake"].sum()) / replies.height
    by_editor = replies.group_by("voter").agg(off=pl.sum("has_mistake") - value * pl.len())
    spread = float(by_editor.select((pl.col("off") ** 2).sum()).item())
    design_effect = spread / (count * value * (1 - value)) if 0 < value < 1 else 1
    effective_size = max(1, round(count / max(1.0, design_effect)))
    interval = scipy.stats.binomtest(round(value * effective_size), effective_size).proportion_ci(method="wilson")
    return Rate(value, min(value, interval.low), max(value, interval.high), count)


def contrast(without: pl.DataFrame, with_it: pl.DataFrame) -> Contrast | None:
    """Newcombe's interval for a difference. None while either side has no reply."""
    if not without.height or not with_it.height:
        return None
    before, after = rate_of(without), rate_of(with_it)
    difference = after.value - before.value
    low = difference - hypot(after.value - after.low, before.high - before.value)
    return Contrast(before, after, low, difference + hypot(after.high - after.value, before.value - before.low))


def _was_undone(rule: RuleRecord, original: str, edited: str) -> bool:
    if rule.fixes:
        fixes = [("", fix) for fix in rule.fixes]
        return not Fixer(fixes, "").whole(original).rule_ids and bool(Fixer(fixes, "").whole(edited).rule_ids)
    for example in filter(None, map(ChangeExample.from_stored, rule.changes)):
        old, new = example.old, example.new
        has_lost_new = not new or original.count(new) > edited.count(new)
        has_old_again = not old or edited.count(old) > original.count(old)
        if (old or new) and has_lost_new and has_old_again:
            return True
    return False


def served_by(rule: RuleRecord, replies: pl.DataFrame) -> Served:
    served = replies.filter("had_rule")
    undone = [
        bool(edited) and _was_undone(rule, was or "", edited) for was, edited in served["original", "edited"].rows()
    ]
    missed = served.filter(~pl.Series(undone, dtype=pl.Boolean), "has_mistake").height
    return Served(served.height, served.height - missed - sum(undone), missed, sum(undone))


def effect_lines(rule: RuleRecord, replies: pl.DataFrame) -> list[str]:
    """`replies` has a row for each: see `evidence.outcomes`."""
    lines, subject = [], "Its pattern" if rule.pattern_id else "Editing"
    tested = replies.filter(pl.col("experiment").is_in(rule.experiments))
    if tested.height:  # stages have different shares, so they aren't pooled
        largest = tested.filter(experiment=tested["experiment"].mode().max())
        if found := contrast(largest.filter(arm="control"), largest.filter(arm="candidate")):
            lines.append(f"In its test, {subject.lower()} {found.verdict}: {found.said('without it', 'with it')}.")
    if rule.live_after:
        before = replies.filter(
            pl.col("week").is_between(pl.lit(rule.live_after) - pl.duration(weeks=_WEEKS_BEFORE), rule.live_after),
            ~pl.col("had_rule") & pl.col("arm").ne_missing("candidate"),
        )
        if found := contrast(before, replies.filter(pl.col("week") > rule.live_after)):
            said = found.said("before it", "since it went live")
            lines.append(f"{subject} {found.verdict}: {said}. Other things may have changed meanwhile.")
        else:
            lines.append("No week has been run since it went live.")
    if (served := served_by(rule, replies)).replies:
        lines.append(
            f"Of {served.replies:,} replies that had it, it helped {served.helped:,}, which didn't need that "
            f"correction; {served.missed:,} still did; and it harmed {served.harmed:,}, in which an editor undid it."
        )
    return lines
