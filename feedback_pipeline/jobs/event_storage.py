"""Dagster's SQLite event log, in the same files, for a command that writes many events in a row."""

from contextlib import AbstractContextManager
from typing import Any, Self

from dagster._core.storage.event_log import SqliteEventLogStorage

from feedback_pipeline.sql.engines import Engine, kept_open


class KeptOpenEventLog(SqliteEventLogStorage):
    """Dagster's own connects, compiles and checkpoints afresh for each event, which is half of a small week's time."""

    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        self._engines: dict[str, Engine] = {}
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        return cls(config_value["base_dir"], inst_data)

    def run_connection(self, run_id: str | None = None) -> AbstractContextManager[Any]:
        if (shard := run_id or "") not in self._engines:
            for done in self._engines.keys() - {"index"} if shard != "index" else ():
                self._engines.pop(done).dispose()
            with super().run_connection(shard):  # which makes the file's tables
                self._engines[shard] = kept_open(self.conn_string_for_shard(shard))
        return self._engines[shard].begin()

    def index_connection(self) -> AbstractContextManager[Any]:
        return self.run_connection("index")

    def dispose(self) -> None:
        super().dispose()
        while self._engines:
            self._engines.popitem()[1].dispose()
