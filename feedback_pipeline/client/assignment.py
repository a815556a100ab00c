"""Deciding which release serves a user."""

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path

from feedback_pipeline.contract.release import Release, ReleaseFile

_log = logging.getLogger("feedback_pipeline.client")


@dataclass(frozen=True)
class Assignment:
    release: Release | None = None
    """What to serve. None means the assistant as it was before any release."""
    experiment: str | None = None
    arm: str | None = None

    @property
    def exposure(self) -> dict[str, str | None]:
        """The columns to log with every reply, in a `shown` event."""
        served = (self.release.model_version or self.release.release_id) if self.release else None
        return {"experiment": self.experiment, "arm": self.arm, "model_version": served}


def assign(file: ReleaseFile, user_id: str | int | None, session_id: str | int | None = None) -> Assignment:
    """The same answer in every process. Someone without an id stays outside the test."""
    test = file.test
    unit = None if test is None else user_id if test.unit == "user" else session_id
    if test is None or unit is None or unit == "":
        return Assignment(file.live)
    point = int.from_bytes(hashlib.sha256(f"{test.salt}:{unit}".encode()).digest()[:8]) / 2**64
    # The arms grow from opposite ends, so widening one moves nobody out of it.
    if point < test.candidate_share:
        return Assignment(test.candidate, test.experiment, "candidate")
    if point >= 1 - test.control_share:
        return Assignment(file.live, test.experiment, "control")
    return Assignment(file.live)


class Releases:
    """Follows a release file, so that a promotion or rollback needs no restart.

    While the file is missing or unreadable, the last good one serves.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)
        self._seen: object = None
        self._file = ReleaseFile(agent_id="")

    def current(self) -> ReleaseFile:
        stamp: object = "missing"
        try:
            status = self._path.stat()
            if (stamp := (status.st_ino, status.st_mtime_ns, status.st_size)) != self._seen:
                self._file = ReleaseFile.model_validate_json(self._path.read_bytes())
        except (OSError, ValueError) as error:
            if stamp != self._seen:
                _log.warning("Can't read the release file %s: %s", self._path, error)
        self._seen = stamp
        return self._file

    def assign(self, user_id: str | int | None, session_id: str | int | None = None) -> Assignment:
        return assign(self.current(), user_id, session_id)
