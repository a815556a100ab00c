"""Weeks start on Monday at 00:00 in the home's time zone, and are named by that date."""

from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

WEEK = timedelta(weeks=1)
CLOCK_SKEW = timedelta(hours=1)
"""A clock may be this far ahead without being wrong."""
BUSY = 100
"""With this many events a week has real traffic, whatever came before it."""
LONGEST_PAUSE = 104 * WEEK


def monday_of(day: date) -> date:
    return day - timedelta(days=day.weekday())


def week_of(moment: datetime, timezone: str) -> date:
    return monday_of(moment.astimezone(ZoneInfo(timezone)).date())


def unfinished_week(timezone: str) -> date:
    return week_of(datetime.now(UTC), timezone)


def start_of(week: date, timezone: str) -> datetime:
    return datetime.combine(week, time(), ZoneInfo(timezone)).astimezone(UTC)


def end_of(week: date, timezone: str) -> datetime:
    return start_of(week + WEEK, timezone)


def window_of(weeks: Iterable[date], week: date, reach: int) -> list[date]:
    return [other for other in weeks if week - reach * WEEK < other <= week]


class Calendar(NamedTuple):
    begun: list[date]
    """The weeks with events, oldest first, without those that only a wrong clock has reached."""
    finished: list[date]
    newest: date
    """The last week with real traffic. Gaps, drafts and the report are about it, even while it lasts."""
    current: date
    """The last finished week with real traffic, else `newest`. Training, export and the gate take it."""

    def left_out(self, weeks: Iterable[date]) -> dict[date, str]:
        """Why each of these weeks that isn't built isn't."""
        return {
            week: "it has not begun" if week > self.newest else "its few events are years older than the rest"
            for week in weeks
            if week not in self.begun
        }


def without_early_strays(
    weeks: list[date], traffic: Mapping[date, int], pause: timedelta = LONGEST_PAUSE
) -> list[date]:
    """A few events that are a long pause before the rest come from a clock that was reset."""
    for before, after in reversed(list(pairwise(weeks))):
        if after - before > pause:
            older, rest = (sum(traffic[w] for w in weeks if (w < after) == is_older) for is_older in (True, False))
            if older < min(rest, max(BUSY, rest / 20)):
                return [week for week in weeks if week >= after]
    return weeks


def calendar_of(traffic: Mapping[date, int], unfinished: date) -> Calendar:
    """From each week's number of events. Strays make no week: it takes a tenth of the last real week's, and two."""
    begun = without_early_strays(sorted(week for week in traffic if week <= unfinished), traffic)
    real, needed, gathered = [], 0.0, 0
    for week in begun:
        if (gathered := gathered + traffic[week]) >= needed and traffic[week]:
            real.append(week)
            needed, gathered = min(BUSY, max(2, traffic[week] / 10)), 0
    newest = max(real or begun, default=unfinished)
    current = max((week for week in real if week < unfinished), default=newest)
    return Calendar(begun, [week for week in begun if week < unfinished], newest, current)
