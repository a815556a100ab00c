"""Taking a person's words out of the tables, alerts and rules that quote them. What others wrote too stays."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from feedback_pipeline.contract import chat
from feedback_pipeline.erasure.declared import borrowing_tables, tables_erased
from feedback_pipeline.erasure.plan import Plan
from feedback_pipeline.frames import collect_column, update_rows
from feedback_pipeline.gaps.stages import ALERT
from feedback_pipeline.home.folder import Home
from feedback_pipeline.masking.conversations import TEXT_COLUMNS
from feedback_pipeline.patterns import triage
from feedback_pipeline.patterns.remarks import gist
from feedback_pipeline.rollout import log
from feedback_pipeline.rules import store
from feedback_pipeline.rules.fixes.wording import described
from feedback_pipeline.rules.store import RuleStatus
from feedback_pipeline.schemas import EVENTS
from feedback_pipeline.schemas.erasing import Quoting
from feedback_pipeline.sql.records import Alert, Review, TriageEntry

ERASED = "[erased]"
# What stands between quotation marks, or is a whole example. Then single words, which an LLM may have worked in.
_PIECES = (re.compile(r"[^“”…]+"), re.compile(r"[A-Za-z0-9_-]{4,}|[^\W\x00-\u2e7f]{2,}"))
_RULE_TEXTS = ("description", "intent", "fix_in", "scope", "changes")


def _plain(text: str) -> str:
    return " ".join(text.lower().replace("_", " ").split())


class Redactor:
    def __init__(self, home: Home, plan: Plan, texts: Iterable[str]) -> None:
        """`texts` are all that it will be asked to redact, so that the others' events are searched once."""
        events = home.tables.scan(EVENTS).select(
            "content_hash",
            "context",
            "comment",
            said=pl.concat_str(*TEXT_COLUMNS, pl.col("tags").list.join(", "), separator="\n", ignore_nulls=True),
        )
        theirs = "\n".join(
            _plain(text)
            for _, context, comment, said in events.filter(plan.is_theirs).collect().iter_rows()
            for text in (said, gist(comment or ""), *map(chat.text_of, chat.messages_of(context)))
        )
        pieces = {_plain(piece) for text in set(texts) for pattern in _PIECES for piece in pattern.findall(text)}
        self._own = {piece for piece in pieces if len(piece) > 1 and piece in theirs}
        if self._own:
            said = pl.col("said").str.to_lowercase().str.replace_all(r"[\s_]+", " ")
            shared = said.str.extract_many(sorted(self._own), overlapping=True).explode().unique()
            self._own -= set(events.filter(~plan.is_theirs).select(shared).collect().to_series())

    def __call__(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self(item) for item in value]
        for pattern in _PIECES if value else ():
            value = pattern.sub(lambda match: ERASED if _plain(match[0]) in self._own else match[0], value)
        return value


def _texts(rows: Iterable[dict[str, Any]], names: Iterable[str]) -> list[str]:
    values = [row[name] for row in rows for name in names if row[name]]
    return [text for value in values for text in (value if isinstance(value, list) else [value]) if text]


def _without_examples(row: dict[str, Any], ids: str, texts: str, plan: Plan) -> dict[str, Any]:
    kept = [pair for pair in zip(row[ids], row[texts], strict=True) if pair[0] not in plan.event_ids]
    return row | {ids: [event_id for event_id, _ in kept], texts: [text for _, text in kept]}


def _wording(worded: store.RuleRecord | store.HistoryEntry, redact: Redactor) -> dict[str, Any]:
    """A fix that quotes them goes whole: it mustn't write “[erased]” into replies."""
    return {
        "text": redact(worded.text),
        "fixes": tuple(f for f in worded.fixes if redact(described(f)) == described(f)),
    }


def erase_borrowed(home: Home, plan: Plan) -> None:
    """From others' edits. The next run gives those another editor's sentence, or none."""
    hashes = collect_column(home.tables.scan(EVENTS).filter(pl.col("event_id").is_in(plan.borrowers)), "content_hash")
    is_borrower = pl.col("content_hash").is_in(hashes.implode()) & pl.col("changes").is_not_null()

    def erase(edit: dict[str, Any]) -> None:
        edit["target"] = None
        for change in edit["changes"]:
            change |= {"lesson": change["lesson"] and [], "source_should_say": change["source_should_say"] and ERASED}

    if judged := [review for review in home.decisions.read(Review) if review.content_hash in hashes]:
        home.decisions.save(*(replace(review, seen=None) for review in judged))
    for table in borrowing_tables() if plan.borrowers else ():
        for file in home.tables.files(table):
            rows = home.place.scan(table, [file]).collect()
            home.place.write_parquet(update_rows(rows, is_borrower, ["target", "changes"], erase), file)


def _may_quote(erased: Quoting, plan: Plan) -> pl.Expr:
    return pl.col("pattern_id").is_in(plan.patterns) if erased.by_pattern else pl.lit(True)


def _erase_from_row(erased: Quoting, plan: Plan, redact: Redactor, row: dict[str, Any]) -> None:
    if erased.cites and row[erased.cites]:
        if erased.examples:
            row |= _without_examples(row, erased.cites, erased.examples, plan)
        else:
            row[erased.cites] = [event_id for event_id in row[erased.cites] if event_id not in plan.event_ids]
    row |= {name: redact(row[name]) for name in erased.texts} | {name: [] for name in erased.emptied}


def erase_from_tables(home: Home, plan: Plan) -> None:
    """From each table that declares what it quotes. The next run counts its rows without the person."""
    quoting, texts = tables_erased(Quoting), []
    for table, erased in quoting:
        rows = home.tables.scan(table).filter(_may_quote(erased, plan)).select(erased.texts).collect()
        texts += _texts(rows.to_dicts(), erased.texts)
    redact = Redactor(home, plan, texts)
    for table, erased in quoting:
        columns, erase = list(dict.fromkeys(erased.columns)), partial(_erase_from_row, erased, plan, redact)
        for file in home.tables.files(table):
            rows = home.place.scan(table, [file]).collect()
            home.place.write_parquet(update_rows(rows, _may_quote(erased, plan), columns, erase), file)


def erase_from_alerts(home: Home, plan: Plan) -> None:
    alerts = home.decisions.read(Alert, kind=ALERT)
    redact = Redactor(home, plan, [alert.message for alert in alerts])
    for alert in alerts:
        alert.message = redact(alert.message)
    home.decisions.save(*alerts)


def erase_from_triage(home: Home, plan: Plan) -> None:
    """A person's wording of a gap starts from an editor's."""
    entries = [entry for entry in home.decisions.read(TriageEntry) if entry.wording]
    redact = Redactor(home, plan, [entry.wording or "" for entry in entries])
    for entry in entries:
        entry.wording = redact(entry.wording)
    home.decisions.save(*entries)
    triage.snapshot(home.decisions)


def erase_from_rules(home: Home, plan: Plan) -> list[str]:
    """Returns the released rules that quote them. The release log, which holds their text, can't be changed."""
    rules = [r for r in store.read(home.decisions) if r.rule_id in plan.rules or any(step.fixes for step in r.history)]
    steps = [step for rule in rules for step in rule.history]
    texts = _texts(map(dict, steps), ["text"]) + [described(fix) for step in steps for fix in step.fixes]
    redact = Redactor(home, plan, texts + _texts(map(dict, rules), ("text", *_RULE_TEXTS)))
    changes = (change for agent in log.states(home.decisions) for change in log.read(home.decisions, agent).changes)
    released = {rule.rule_id for change in changes for rule in change.candidate.release.rules}
    quoting = []
    for rule in rules:
        fields = _without_examples(dict(rule), "evidence", "changes", plan)
        fields |= {name: redact(fields[name]) for name in _RULE_TEXTS}
        fields["held_out"] = [event_id for event_id in rule.held_out if event_id not in plan.event_ids]
        fields["history"] = [
            step.model_copy(update=_wording(step, redact)) for step in rule.with_wording_recorded().history
        ]
        cleaned, wording = rule.model_copy(update=fields), _wording(rule, redact)
        is_quoting = (wording["text"], wording["fixes"]) != (rule.text, rule.fixes)
        if is_quoting and rule.rule_id in released:
            quoting.append(rule.rule_id)
        elif is_quoting:
            status = RuleStatus.DRAFT if rule.status == RuleStatus.APPROVED else rule.status
            cleaned = cleaned.moved(status, "erasure", "It quoted someone who was forgotten.", **wording)
        store.save(home.decisions, cleaned)
    return quoting
