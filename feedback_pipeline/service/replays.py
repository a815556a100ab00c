"""Replaying the approved rules from a page. A model may take minutes, so no request waits for it."""

import logging
import threading

from feedback_pipeline.home.assembly import deployment_of, feedback_of
from feedback_pipeline.home.folder import Home
from feedback_pipeline.rollout.stages import replay_and_queue
from feedback_pipeline.rules import store


class Replays:
    def __init__(self) -> None:
        self._running = threading.Lock()
        self.failure: str | None = None
        """Why the last one broke off."""

    @property
    def is_running(self) -> bool:
        return self._running.locked()

    def start(self, home: Home) -> None:
        """Unless one is running. Should the server stop, its rules still wait for their replay."""
        if self._running.acquire(blocking=False):
            self.failure = None
            threading.Thread(target=self._replay, args=(home,), daemon=True).start()

    def _replay(self, home: Home) -> None:
        try:
            replay_and_queue(deployment_of(home), store.awaiting_replay(home.decisions), feedback_of(home))
            home.publish_views()
        except Exception as error:
            logging.getLogger(__name__).exception("A replay broke off.")
            self.failure = f"The server met a {type(error).__name__}. Its output has the details."
        finally:
            self._running.release()
