"""The demo's desk as a release file assigns it: to the hosted assistant, or to a real model with an adapter."""

import random
from pathlib import Path

from feedback_pipeline.client import Release, Releases
from feedback_pipeline.settings import Training
from feedback_pipeline.simulation.desk import LANGUAGES
from feedback_pipeline.simulation.editors import Case, draw_case, hosted_reply, topics
from feedback_pipeline.simulation.traffic import LoggedRow
from feedback_pipeline.training.local_model import LocalModel

_MAX_NEW_TOKENS = 40


class ServedDesk:
    """Customers ask from a fixed set of new requests, and each adapter answers each one once, so that days of traffic
    cost little. The replies are the models' own."""

    def __init__(self, release_file: Path, per_topic: int) -> None:
        rng = random.Random("served")
        self._releases = Releases(release_file)
        kinds = [(language, topic) for language in LANGUAGES for topic in topics()]
        self.cases = [draw_case(rng, *kind, is_mended=True) for kind in kinds for _ in range(per_topic)]
        self._replies: dict[Path, list[str]] = {}

    def replies_of(self, release: Release) -> list[str]:
        assert release.base_model is not None
        assert release.adapter_folder is not None
        if release.adapter_folder not in self._replies:
            base = Training(base_model=release.base_model, base_revision=release.base_revision)
            answers = LocalModel(base, release.adapter_folder).answer([c.prompt for c in self.cases], _MAX_NEW_TOKENS)
            self._replies[release.adapter_folder] = [answer.text for _, answer in answers]
        return self._replies[release.adapter_folder]

    def __call__(self, rng: random.Random, editor: str, session: str) -> tuple[Case, str, LoggedRow]:
        assignment, number = self._releases.assign(editor, session), rng.randrange(len(self.cases))
        case, release = self.cases[number], assignment.release
        reply = self.replies_of(release)[number] if release and release.adapter else hosted_reply(rng, case)
        return case, reply, assignment.exposure
