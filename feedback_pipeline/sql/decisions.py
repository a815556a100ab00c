"""The database of what people and gates decided. No rerun overwrites it."""

from dataclasses import dataclass
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.orm import Session

from feedback_pipeline.sql.engines import sqlite_engine
from feedback_pipeline.sql.postgres import Database
from feedback_pipeline.sql.records import LogEntry, Row
from feedback_pipeline.storage.files import Lock
from feedback_pipeline.storage.place import Place
from feedback_pipeline.storage.tables import Tables

FILE = "state.sqlite"

R = TypeVar("R", bound=Row)


@dataclass(frozen=True)
class Decisions:
    place: Place
    database: Database | None
    """A folder home has a SQLite file instead."""
    snapshots: Tables
    """Where the views find copies of the rules, the reviews and the release log."""

    @property
    def engine(self) -> sa.Engine:
        return self.database.engine if self.database else sqlite_engine(self.place.local / FILE)

    def _writing(self) -> Session:
        """On the lock's own connection, so that a host that has lost the lock can't act on what it read under it."""
        if (database := self.database) and database.holds("decisions"):
            database.confirm()
            return Session(database.held["decisions"], expire_on_commit=False)
        return Session(self.engine, expire_on_commit=False)

    @property
    def lock(self) -> Lock:
        """Held from reading a decision until what follows from it is saved."""
        return self.place.lock("decisions")

    def read(self, kind: type[R], /, **equal: Any) -> list[R]:
        with Session(self.engine) as session:
            return list(session.scalars(sa.select(kind).filter_by(**equal).order_by(*kind.__table__.primary_key)))

    def save(self, *rows: R) -> list[R]:
        """Add or replace, all or none. Returns them with their numbers."""
        with self._writing() as session, session.begin():
            return [session.merge(row) for row in rows]

    def delete(self, kind: type[Row], keys: list[str]) -> None:
        [key] = kind.__table__.primary_key
        with self._writing() as session, session.begin():
            for start in range(0, len(keys), 10_000):
                session.execute(sa.delete(kind).where(key.in_(keys[start : start + 10_000])))

    def standing_log(self, agent: str | None) -> list[LogEntry]:
        """The release log without the verdicts that a later one on the same subject has replaced."""
        last = sa.select(sa.func.max(LogEntry.number)).group_by(LogEntry.agent_id, LogEntry.subject)
        query = sa.select(LogEntry).where(LogEntry.subject.is_(None) | LogEntry.number.in_(last))
        with Session(self.engine) as session:
            entries = session.scalars(query.order_by(LogEntry.number))
            return [entry for entry in entries if agent in (None, entry.agent_id)]
