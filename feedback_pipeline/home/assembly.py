"""What the commands, the pages and the assets each put together from a home's stores."""

from collections.abc import Callable
from datetime import date
from functools import partial

from feedback_pipeline.alerts.incidents import Alerts
from feedback_pipeline.audit.standing import Audit
from feedback_pipeline.datasets import versions
from feedback_pipeline.home.folder import Home
from feedback_pipeline.rollout.deployment import Deployment
from feedback_pipeline.rollout.team_changes import remembered_labels, team_changes
from feedback_pipeline.rollout.traffic import Traffic, recent_traffic
from feedback_pipeline.rules.evidence import Feedback, feedback_in
from feedback_pipeline.storage import outcomes

CHECKED_DATA = ("masked_events", "edit_labels", "edits", "splits")


def alerts_of(home: Home) -> Alerts:
    return Alerts(home.decisions, home.masker, home.settings.monitor)


def audit_of(home: Home) -> Audit:
    return Audit(home.tables, home.decisions, home.settings.audit)


def feedback_of(home: Home) -> Feedback:
    """Of every week that has begun."""
    return feedback_in(home.tables, home.calendar().begun)


def _require_sound(home: Home, week: date, version: str) -> None:
    outcomes.require_checks_passed(home.tables, CHECKED_DATA, home.window(week))
    audit_of(home).require_passed(home.window(week))
    versions.checked(home.models, versions.surviving(home.models, version), home.masker())


def traffic_in(home: Home) -> Callable[..., Traffic]:
    """`recent_traffic`, from its `agent` on."""
    label = partial(remembered_labels, home.local / "cache" / "recent_labels.parquet", home.events, home.settings)
    return partial(
        recent_traffic,
        home.events,
        partial(team_changes, label=label, settings=home.settings),
        keep_html=home.settings.cleaning.keep_html,
    )


def deployment_of(home: Home) -> Deployment:
    parts = home.settings, home.decisions, home.models, alerts_of(home)
    return Deployment(*parts, home.calendar, traffic_in(home), partial(_require_sound, home))
