"""The weekly audit: which rows people check, and whether they agree enough for training to go on."""

import shlex
from dataclasses import dataclass
from datetime import date

import polars as pl

from feedback_pipeline import settings
from feedback_pipeline.audit import reviews
from feedback_pipeline.contract.event import PASSIVE, REVIEW_ROLE
from feedback_pipeline.edits.judge import unsure_changes
from feedback_pipeline.errors import UserError
from feedback_pipeline.schemas import EDITS, LABELS
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.sql.records import AuditResolution, Review
from feedback_pipeline.storage.tables import Tables
from feedback_pipeline.weeks import Calendar, window_of

QUEUES = {
    "unsure": "Would teach most",
    "random": "Random sample",
    "extreme": "Extreme rewards",
    "conflict": "Conflicts",
    "safety": "Safety tags",
}
_PER_QUEUE = 20
_UNSURE = 0.85
_MIN_JUDGED = 20  # fewer say too little about the whole sample


@dataclass(frozen=True)
class AuditStatus:
    week: date
    size: int
    judged: int
    agreed: int
    counted: int
    """The judged rows that agreement is measured on."""
    agreement: float | None
    is_failing: bool
    resolution: str | None

    def __str__(self) -> str:
        said = f"The audit of the week of {self.week} has {self.judged} of {self.size} rows judged"
        if self.agreement is not None:
            said += f", with {self.agreement:.1%} agreement"
            said += f" in the {self.counted} that were drawn at random" if self.counted < self.judged else ""
        return f"{said}. {self.resolution}" if self.resolution else f"{said}."


def _falls_short(judged: list[Review], least: float) -> bool:
    return sum(map(reviews.agrees, judged)) < least * len(judged) - 1e-9


@dataclass(frozen=True)
class Audit:
    tables: Tables
    decisions: Decisions
    settings: settings.Audit

    def _reviews(self, week: date) -> list[Review]:
        return self.decisions.read(Review, week=str(week))

    def _feedback(self, week: date) -> pl.LazyFrame:
        """A correction can turn an edit into an acceptance, and it is still a row of the audit."""
        is_judged = pl.col("content_hash").is_in([review.content_hash for review in self._reviews(week)])
        is_feedback = ~pl.col("feedback_type").is_in(PASSIVE) & pl.col("user_role").ne_missing(REVIEW_ROLE)
        return self.tables.scan(EDITS, [week]).filter(
            is_feedback | is_judged, pl.col("drop_reason").ne_missing("excluded")
        )

    def random_sample(self, week: date) -> list[str]:
        """The rows with the lowest hashes: uniform, dropped rows included, and the same on every run.

        A row that was judged in the sample stays in it, whatever arrives or is excluded later.
        """
        size, kept = self.settings.sample_size, {r.content_hash for r in self._reviews(week) if r.sample_size}
        lowest = self._feedback(week).select(pl.col("content_hash").sort().head(size)).collect().to_series()
        return sorted([*kept, *[key for key in lowest if key not in kept][: max(0, size - len(kept))]])

    def most_uncertain(self, week: date) -> list[str]:
        """One edit for each of the changes that are most in doubt, with how often each is made counted in."""
        labels = self.tables.scan(LABELS, [week]).join(self._feedback(week), on="content_hash", how="semi")
        return unsure_changes(labels, _UNSURE)["content_hash"].unique(maintain_order=True).head(_PER_QUEUE).to_list()

    def queues(self, week: date) -> dict[str, list[str]]:
        """Each queue's hashes. Only the random one counts towards agreement, and only the first shares its rows."""
        found = {"unsure": self.most_uncertain(week), "random": self.random_sample(week)}
        rows = self._feedback(week).select("content_hash", "reward", "drop_reason", "tags").collect()
        safety = [tag.lower() for tag in self.settings.safety_tags]
        is_tagged = pl.col("tags").list.eval(pl.element().str.to_lowercase().is_in(safety)).list.any()
        reason, reward = pl.col("drop_reason"), pl.col("reward").abs()
        picks = {  # which rows, in which order, and how many
            "safety": (is_tagged, pl.col("content_hash"), 10 * _PER_QUEUE),
            "conflict": (reason.is_in(["tied_vote", "outvoted"]), reason == "outvoted", _PER_QUEUE),
            "extreme": (reward >= 0.8, -reward, _PER_QUEUE),
        }
        for name, (where, order, count) in picks.items():
            rest = rows.filter(where, ~pl.col("content_hash").is_in([key for keys in found.values() for key in keys]))
            found[name] = rest.sort(order.alias("order"), "content_hash")["content_hash"].head(count).to_list()
        return {name: found[name] for name in QUEUES}

    def standing(self, week: date) -> AuditStatus:
        sample, least = self.random_sample(week), self.settings.min_agreement
        judged = [review for review in self._reviews(week) if review.content_hash in sample]
        wrong = [review for review in judged if not reviews.agrees(review)]
        # A sample that failed while it was small has failed, until enough of the larger one agrees.
        sizes = [review.sample_size or len(sample) for review in wrong]
        is_hopeless = any(sum(other <= size for other in sizes) > (1 - least) * size + 1e-9 for size in sizes)
        # The hardest rows are judged first, so they say nothing of the rows that are still to come.
        telling = self.most_uncertain(week) if any(review.is_telling is None for review in judged) else []
        fair = [r for r in judged if not (r.content_hash in telling if r.is_telling is None else r.is_telling)]
        is_lost = is_hopeless and _falls_short(judged, least)
        counted = judged if is_lost or len(judged) == len(sample) else fair
        is_failing = is_lost or (len(counted) >= _MIN_JUDGED and _falls_short(counted, least))
        lifts = self.decisions.read(AuditResolution, week=str(week))[-1:]
        covering = [lift for lift in lifts if not is_failing or all(r.reviewed_at < lift.made_at for r in wrong)]
        resolution = next((f"Lifted by {lift.actor}: {lift.reason}" for lift in covering), None)
        agreement = sum(map(reviews.agrees, counted)) / len(counted) if counted else None
        counts = len(sample), len(judged), len(judged) - len(wrong), len(counted)
        return AuditStatus(week, *counts, agreement, is_failing, resolution)

    def blocking(self, window: list[date]) -> list[AuditStatus]:
        """The audits that keep the window's last week from training: any that fails, and its own if it must be done."""
        disputed = {review.week for review in self.decisions.read(Review) if not reviews.agrees(review)}
        due = max(window, default=None) if self.settings.required else None
        standings = [self.standing(week) for week in window if str(week) in disputed or week == due]
        return [s for s in standings if not s.resolution and (s.is_failing or (s.week == due and s.judged < s.size))]

    def blocks(self, calendar: Calendar, window_weeks: int) -> list[AuditStatus]:
        """Those that block the week that trains now, and those of later weeks that will block theirs."""
        later = [week for week in calendar.begun if week > calendar.current]
        failing = [standing for standing in self.blocking(later) if standing.is_failing]
        return self.blocking(window_of(calendar.begun, calendar.current, window_weeks)) + failing

    def lifting_command(self, week: date) -> str:
        options = ["--week", str(week), "--home", self.tables.place.address, "--reason", "Why training may go on"]
        return shlex.join(["feedback-pipeline", "audit", "resolve", *options])

    def why_blocked(self, blocked: AuditStatus) -> str:
        need = f"It needs {self.settings.min_agreement:.0%}." if blocked.is_failing else "audit.required is on."
        return f"Training is blocked. {blocked} {need}"

    def advice(self, blocked: AuditStatus) -> str:
        lift = self.lifting_command(blocked.week)
        return f"{self.why_blocked(blocked)} Go on with it in the review pages, or lift the block with `{lift}`."

    def require_passed(self, window: list[date]) -> None:
        for blocked in self.blocking(window):
            raise UserError(self.advice(blocked))

    def resolve(self, week: date, person: str, reason: str) -> None:
        """It covers the corrections made so far. Another one blocks again, while agreement is too low."""
        if not reason.strip():
            raise UserError("The reason can't be empty: it is the record of why training went on.")
        with self.decisions.lock:
            self.decisions.save(AuditResolution(str(week), person, reason.strip()))
