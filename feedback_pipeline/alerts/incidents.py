"""Alerts: raised once for each incident, kept with the decisions, and posted to the team's webhook."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from feedback_pipeline.alerts import webhook
from feedback_pipeline.masking.mask import Masker
from feedback_pipeline.progress import say
from feedback_pipeline.settings import Monitor
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.sql.records import Alert

QUIET = timedelta(hours=24)
"""An incident that has been out of sight for this long is over. The same trouble after that is a new one."""
RESOLVED = "resolved"
"""The kind of an alert that ends an incident. Its subject lists the numbers of the alerts that it ends."""


def shown(alert: Alert) -> dict[str, str | int | None]:
    return {name: getattr(alert, name) for name in ("number", "kind", "agent_id", "message", "raised_at")}


def _incident(kind: str, agent: str | None, subject: str) -> str:
    return json.dumps([kind, agent, subject])


def _subject(alert: Alert) -> str:
    return str(json.loads(alert.incident)[2])


@dataclass(frozen=True)
class Alerts:
    decisions: Decisions
    masker: Callable[[], Masker]
    settings: Monitor

    def announce(
        self, kind: str, subject: str, message: str, agent: str | None = None, at: datetime | None = None
    ) -> None:
        incident, at = _incident(kind, agent, subject), at or datetime.now(UTC)
        with self.decisions.lock:
            known = [alert for alert in self.unresolved(incident=incident) if alert.seen_at > (at - QUIET).isoformat()]
            for alert in known:
                alert.seen_at = max(alert.seen_at, at.isoformat())
            if known:
                self.decisions.save(*known)
            else:
                masked = self.masker().mask_one(message)
                self.decisions.save(Alert(incident, kind, agent, masked, at.isoformat(), at.isoformat()))

    def resolve(self, kind: str, subject: str, message: str, agent: str | None = None) -> None:
        """Say that an incident is over, unless that has been said. The same trouble after that is a new one."""
        with self.decisions.lock:
            if alerts := self.unresolved(incident=_incident(kind, agent, subject)):
                self.announce(RESOLVED, " ".join(str(alert.number) for alert in alerts), message, agent)

    def unresolved(self, **equal: str) -> list[Alert]:
        """The alerts with these values that no later one has ended, oldest first."""
        endings = self.decisions.read(Alert, kind=RESOLVED)
        ended = {int(number) for ending in endings for number in _subject(ending).split()}
        alerts = self.decisions.read(Alert, **equal)
        return [alert for alert in alerts if alert.kind != RESOLVED and alert.number not in ended]

    def after(self, number: int) -> list[Alert]:
        return [alert for alert in self.decisions.read(Alert) if alert.number > number]

    def subjects(self, kind: str, agent: str) -> list[str]:
        """What each alert of this kind was about, however long ago."""
        return [_subject(alert) for alert in self.decisions.read(Alert, kind=kind, agent_id=agent)]

    def undelivered(self) -> list[Alert]:
        return self.decisions.read(Alert, delivered=0)

    def deliver(self) -> None:
        """Post each alert that hasn't been. One that fails waits, with those behind it, for the next call."""
        with self.decisions.place.lock("webhook"):  # of its own, so that a slow webhook holds up no rollback
            for alert in self.undelivered():
                if self.settings.webhook and (refusal := webhook.post(self.settings, shown(alert))):
                    say(f"monitor.webhook didn't take an alert ({refusal}). It will be sent again.")
                    return
                alert.delivered = 1
                self.decisions.save(alert)
