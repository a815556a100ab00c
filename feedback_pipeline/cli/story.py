"""What the demo does: a desk's week of edits, what to mend at once, training, a promotion and a rollback."""

import json
import shlex
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from feedback_pipeline import settings_file
from feedback_pipeline.errors import UserError
from feedback_pipeline.events.store import ingest
from feedback_pipeline.home.assembly import deployment_of
from feedback_pipeline.home.folder import Home, ensure_home
from feedback_pipeline.rollout import log, promotion, stages
from feedback_pipeline.simulation import editors
from feedback_pipeline.simulation.serving import ServedDesk
from feedback_pipeline.simulation.traffic import AGENT, Stretch, write_events
from feedback_pipeline.weeks import WEEK

_START = datetime(2026, 9, 7, tzinfo=UTC)
_MARKER = "demo"
_DAY, _MAX_TEST = timedelta(days=1), timedelta(days=30)
_MOVES = {"trial": "On to the trial", "live": "Promoted", "rolled_back": "Rolled back", "ended": "The test ends"}
_FIRST_REPLIES, _DAILY_REPLIES = 400, 500
_PATTERNS = "select size as edits, users as editors, name from patterns order by size desc, name limit 8"
# Sized for six minutes on two cores. A real team keeps the defaults for training, and tests for longer.
_SETTINGS: dict[str, dict[str, object]] = {
    "training": {"token_budget": 12_000},
    "evaluation": {"max_samples": 24, "max_new_tokens": 32, "max_forgetting": 1.0},
    "rollout": {
        "unit": "session",
        "canary_share": 0.3,
        "trial_share": 0.5,
        "trial_hours": 24,
        "waive": ["abandonment", "complaints"],  # an editor sends every reply, and customers aren't simulated
    },
}


def _fresh_home(root: Path, base_model: str | None) -> Home:
    if (root / _MARKER).is_file():
        shutil.rmtree(root)
    elif root.exists() and any(root.iterdir()):
        raise UserError(f"{root} isn't empty, and isn't the demo's. Give the demo a folder of its own with --home.")
    training = _SETTINGS["training"] | ({"base_model": base_model} if base_model else {})
    home = ensure_home(root, settings_file.validate(_SETTINGS | {"training": training}, "the options"))
    (root / _MARKER).write_text("The demo deletes this folder each time it starts.\n")
    return home


def _heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def _shown(path: Path) -> str:
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


@dataclass(frozen=True)
class _Shell:
    """Runs the product's own commands on the demo's home."""

    home: Home
    run_command: Callable[[list[str]], None]

    def run(self, *arguments: str | Path) -> None:
        """Show a command as a reader would type it, and run it."""
        words = (_shown(word) if isinstance(word, Path) else shlex.quote(word) for word in arguments)
        print(f"\n$ feedback-pipeline {' '.join(words)}", flush=True)
        self.run_command([*map(str, arguments), "--home", str(self.home.root)])
        sys.stdout.flush()


def _first_week(home: Home, shell: _Shell) -> None:
    _heading("A simulated desk: 25 editors who sign every reply, a hosted assistant and a help centre")
    week = editors.handled(Stretch(_START, 5 * _DAY, _FIRST_REPLIES), editors.first_week)
    file = write_events(week, home.local / "first-week.jsonl")
    shell.run("ingest", file)
    shell.run("run", "--until", "patterns")
    _heading("What editors keep changing")
    shell.run("sql", _PATTERNS)
    _heading("The articles to mend")
    shell.run("gaps")
    _heading("What code could do for the editors, tried on replies that it wasn't drafted from")
    later = editors.handled(Stretch(_START + 5 * _DAY, _DAY, 100), editors.first_week)
    shell.run("rules", "backtest", write_events(later, home.local / "saturday.jsonl"), "--drafts")


def _test_release(home: Home, desk: ServedDesk, day: datetime) -> datetime:
    """Approve the waiting candidate, and serve a day at a time until the gate decides. Returns the next day."""
    promotion.approve(deployment_of(home), AGENT, "demo", "The demo approves it, as a person would.")
    print(f"Approved for a canary. Each day has {_DAILY_REPLIES} replies, and the gate looks after each.", flush=True)
    last_day = day + _MAX_TEST
    while (state := log.read(home.decisions, AGENT)).testing:
        if day > last_day:
            raise UserError(f"The gate hasn't decided. See `feedback-pipeline release status --home {home.root}`.")
        file = write_events(editors.handled(Stretch(day, _DAY, _DAILY_REPLIES), desk), home.local / "day.jsonl")
        ingest(home.events, file, str)
        file.unlink()
        stages.check(deployment_of(home), AGENT)
        changes = log.read(home.decisions, AGENT).changes[len(state.changes) :]
        outcome = " ".join(f"{_MOVES[c.stage]}. {c.reasons[0]}" for c in changes if c.stage in _MOVES)
        print(f"{day:%a %d %b}: {outcome or 'The test goes on.'}", flush=True)
        day += _DAY
    return day


def _add_damaged_copy(home: Home, shell: _Shell, adapter: Path) -> None:
    """A bad release, as a mistake in an export makes one: the live adapter at four times its strength."""
    folder = Path(shutil.copytree(adapter, home.local / "damaged-adapter"))
    config = json.loads((folder / "adapter_config.json").read_text())
    (folder / "adapter_config.json").write_text(json.dumps(config | {"lora_alpha": 4 * config["lora_alpha"]}))
    shell.run("release", "add", "--adapter", folder, "--skip-replay", "--by", "demo")


def _releases(home: Home, shell: _Shell) -> None:
    if not log.read(home.decisions, AGENT).waiting:
        print("\nNo adapter passed offline evaluation, so there is none to promote.")
        return
    _heading("The adapter's own replies against the hosted assistant's, with the articles mended for both")
    desk = ServedDesk(home.place.on_disk(home.models.release_file(AGENT)), per_topic=3)
    day = _test_release(home, desk, _START + WEEK)
    if (live := log.read(home.decisions, AGENT).live) and live.release.adapter_folder:
        _heading("Someone adds a damaged copy of the adapter, and skips trying it")
        _add_damaged_copy(home, shell, live.release.adapter_folder)
        _test_release(home, desk, day)


def tell(root: Path, base_model: str | None, run_command: Callable[[list[str]], None]) -> None:
    home = _fresh_home(root, base_model)
    shell = _Shell(home, run_command)
    _first_week(home, shell)
    _heading(f"Training {home.settings.training.base_model} on the team's changes. This takes a few minutes")
    shell.run("run")
    _releases(home, shell)
    home.publish_views()

    command = "feedback-pipeline" if shutil.which("feedback-pipeline") else sys.argv[0]
    _heading("What to open")
    print(f"The week's report: {_shown(min((root / 'reports').glob('*.html')))}")
    print(f"The review pages, Dagster and MLflow: {command} ui --home {_shown(root)}")
