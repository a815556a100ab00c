"""How the assistant is doing, for the overview and the releases: each release's standing, and its rate by week."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl

from feedback_pipeline.home.assembly import deployment_of
from feedback_pipeline.home.folder import Home
from feedback_pipeline.rollout import log, rule_sets
from feedback_pipeline.rollout.kinds import OF_ONE_RULE
from feedback_pipeline.rollout.log import Decision, ReleaseChange, State
from feedback_pipeline.rollout.outcomes import WELCOME
from feedback_pipeline.rollout.verdict import amount, judged_in, name_of
from feedback_pipeline.schemas import Table
from feedback_pipeline.service.charts import Chart, Point, chart
from feedback_pipeline.settings import Rollout

NO_RELEASE = "No release"
_CURRENT = ("live", "trial", "canary", "waiting")
_WEEKS, _RELEASES = 26, 6
_ENOUGH = 20  # replies, for a week's rate to be the one that is quoted


@dataclass(frozen=True)
class Interval:
    name: str
    control: str
    candidate: str
    change: str
    finding: str
    """better, worse or unclear."""


@dataclass(frozen=True)
class WeeklyRate:
    release: str
    week: date
    rate: float
    replies: int


@dataclass(frozen=True)
class RateHistory:
    now: WeeklyRate | None
    """Of what is live. None until a built week has its replies."""
    before: WeeklyRate | None
    """Of what was live before it or, until there has been a release, of the week before."""
    rates: list[WeeklyRate]
    chart: Chart | None
    live: str | None


@dataclass(frozen=True)
class ReleaseCard:
    agent: str
    stage: str
    change: ReleaseChange
    """The last."""
    look: Decision | None
    """The gate's last on its tests."""
    metric: str

    @property
    def name(self) -> str:
        return self.change.candidate.release.release_id

    @property
    def is_current(self) -> bool:
        return self.stage in _CURRENT

    @property
    def has_won(self) -> bool:
        return (
            self.stage == "trial"
            and self.look is not None
            and (self.look.stage, self.look.verdict) == ("trial", "advance")
        )

    @property
    def intervals(self) -> list[Interval]:
        measured = self.look.metrics if self.look else {}
        return [
            _interval(name, measured[name])
            for name in (self.metric, *judged_in(measured))
            if isinstance(measured.get(name), dict)
        ]


def newest_built(home: Home, table: Table) -> date | None:
    newest = home.calendar().newest
    return max((week for week in home.tables.weeks(table) if week <= newest), default=None)


def _scale(metric: str) -> tuple[int, str]:
    return (1, "seconds") if metric == "edit_seconds" else (100, "points")


def _interval(metric: str, found: dict[str, Any]) -> Interval:
    (scale, unit), low, high = _scale(metric), found["low"], found["high"]
    arms = (amount(metric, found[arm], 0) for arm in ("control", "candidate"))
    fell, rose = ("worse", "better") if metric in WELCOME else ("better", "worse")
    finding = fell if high < 0 else rose if low > 0 else "unclear"
    return Interval(
        name_of(metric), next(arms), next(arms), f"{scale * low:+.1f} to {scale * high:+.1f} {unit}", finding
    )


def release_cards(agent: str, state: State, settings: Rollout) -> list[ReleaseCard]:
    """What is live, in test and waiting, and then the rest, newest first."""
    cards = []
    for name, change in {
        c.candidate.release.release_id: c for c in state.changes if c.stage not in OF_ONE_RULE
    }.items():
        looks = [look for look in state.decisions if look.release_id == name and look.stage in ("canary", "trial")]
        look = next((look for look in reversed(looks) if look.metrics), looks[-1] if looks else None)
        is_replaced = (change.stage == "live" and change.candidate != state.live) or (
            change.stage == "waiting" and change.candidate != state.waiting
        )
        metric = (look and look.metrics.get("metric")) or change.plan_or(settings).metric
        cards.append(ReleaseCard(agent, "replaced" if is_replaced else change.stage, change, look, metric))
    cards.sort(key=lambda card: card.change.changed_at, reverse=True)
    return sorted(cards, key=lambda card: _CURRENT.index(card.stage) if card.is_current else len(_CURRENT))


def interval_charts(looks: list[Decision], metric: str) -> dict[str, Chart]:
    """Candidate less control at each look, by title. The trial's days follow the canary's."""
    charts = {}
    for name in dict.fromkeys([metric, *(name for look in looks for name in judged_in(look.metrics))]):
        (scale, unit), start = _scale(name), 0.0
        series: dict[str, list[Point]] = {}
        for stage in ("canary", "trial"):
            for look in (look for look in looks if look.stage == stage and isinstance(look.metrics.get(name), dict)):
                found, day = look.metrics[name], start + look.metrics["hours"] / 24
                change = found.get("difference", found["candidate"] - found["control"])  # 0.2 logged none
                title = f"Day {day:.1f}: {_interval(name, found).change}"
                point = Point(day, scale * change, title, (scale * found["low"], scale * found["high"]))
                series.setdefault(stage, []).append(point)
            start = series[stage][-1].x if stage in series else start
        if series:
            title = f"Change in {name_of(name)}, in {unit}. {'Above' if name in WELCOME else 'Below'} 0 is better."
            charts[title] = chart(series, lambda day: f"day {day:.1f}", lambda value: f"{value:+g}" if value else "0")
    return charts


def release_names(home: Home) -> dict[str, str]:
    """A release's id, by whatever its replies' events may call it. Retiring a rule changes a live one's label."""
    names = {"": NO_RELEASE}
    for agent, state in log.states(home.decisions).items():
        for change in state.changes:
            release = change.candidate.release
            names |= dict.fromkeys(filter(None, (change.experiment, release.label)), release.release_id)
        if state.live:
            served = rule_sets.served(state.live.release, rule_sets.withdrawn(deployment_of(home), agent))
            names[served.label] = state.live.release.release_id
    return names


def _latest(rates: list[WeeklyRate]) -> WeeklyRate | None:
    return next((rate for rate in reversed(rates) if rate.replies >= _ENOUGH), rates[-1] if rates else None)


def trend_of(totals: pl.DataFrame, state: State, names: dict[str, str]) -> RateHistory:
    """From one agent's totals by week and release. No rate mixes releases."""
    named = totals.drop_nulls("team_edit_rate").with_columns(pl.col("release").replace(names))
    summed = named.group_by("release", "week").agg(pl.sum("team_edited") / pl.sum("known"), pl.sum("known"))
    rates = [WeeklyRate(*row) for row in summed.sort("week", "known", "release").iter_rows()]
    promoted = [change.candidate.release.release_id for change in state.promoted]
    # Until something is promoted, the assistant is whatever served most of the newest replies outside a test.
    tested = {change.candidate.release.release_id for change in state.changes}
    untested = [rate for rate in rates if rate.release not in tested]
    served = [untested[-1].release if untested else NO_RELEASE, *promoted]
    now = _latest([rate for rate in rates if rate.release == served[-1]])
    earlier = (
        [r for r in rates if r.release == served[-2]]
        if promoted
        else [r for r in untested if now and r.week < now.week]
    )
    earlier = [rate for rate in earlier if now and rate.week <= now.week]
    shown, series = [rate for rate in rates if (rates[-1].week - rate.week).days < 7 * _WEEKS], {}
    newest = list(dict.fromkeys(rate.release for rate in reversed(shown)))[:_RELEASES][::-1]
    for name in sorted(newest, key=lambda name: name == served[-1]):  # the last is drawn in the strongest colour
        series[name] = [
            Point(r.week.toordinal(), 100 * r.rate, f"{name}, week of {r.week}: {r.rate:.1%} of {r.replies:,} replies")
            for r in shown
            if r.release == name
        ]
    drawn = chart(series, lambda day: f"{date.fromordinal(int(day)):%m-%d}", lambda y: f"{y:g}%") if series else None
    return RateHistory(now, _latest(earlier), rates, drawn, promoted[-1] if promoted else None)
