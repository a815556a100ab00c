"""The demo's desk: 25 editors who word things their own way and sign, a hosted assistant, and a stale article."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta

from feedback_pipeline.contract import chat
from feedback_pipeline.simulation.desk import DESK, LANGUAGES, Request, draw_request
from feedback_pipeline.simulation.traffic import AGENT, LoggedRow, Stretch

_EDITORS = DESK["editors"]
_DILIGENCE, _LOOKS_UP, _LANGUAGE_MIX = 0.9, 0.05, (3, 2)


@dataclass(frozen=True)
class Case:
    request: Request
    article: dict[str, str] | None
    """What the assistant retrieved."""

    @property
    def prompt(self) -> list[chat.Message]:
        passages = chat.passages_of(chat.to_json([self.article])) if self.article else []
        return chat.with_passages(self.request.context, passages)


# Given the editor and the session: the case, its reply, and any columns that say what served it.
Serve = Callable[[random.Random, str, str], tuple[Case, str, LoggedRow]]


def draw_case(rng: random.Random, language: str, topic: str, is_mended: bool) -> Case:
    request = draw_request(rng, language, topic)
    request = replace(request, text=request.text + rng.choice(_EDITORS["remarks"][language]))
    if topic != "refund":
        return Case(request, None)
    text = request.good_reply if is_mended else request.bad_reply
    return Case(request, {"id": _EDITORS["article"][language], "text": text})


def topics() -> list[str]:
    return list(_EDITORS["topics"])


def hosted_reply(rng: random.Random, case: Case) -> str:
    """It believes its article, knows nothing of free shipping, and likes to gush."""
    request = case.request
    body = request.bad_reply if request.topic == "shipping" else request.good_reply
    gush = _EDITORS["gush"][request.language] if rng.random() < 0.6 else ""
    return gush + (case.article["text"] if case.article else body)


def first_week(rng: random.Random, _editor: str, _session: str) -> tuple[Case, str, LoggedRow]:
    case = draw_case(rng, rng.choices(LANGUAGES, _LANGUAGE_MIX)[0], rng.choice(topics()), is_mended=False)
    return case, hosted_reply(rng, case), {}


def _sent(rng: random.Random, editor: int, request: Request, reply: str) -> str:
    if rng.random() < _DILIGENCE:
        reply = reply.removeprefix(_EDITORS["gush"][request.language])
        if not request.is_answered_by(reply):
            reply = rng.choice(_EDITORS["wordings"][request.topic][request.language])
    if rng.random() < _LOOKS_UP:
        reply += rng.choice(_EDITORS["looked_up"][request.language]).format(rng.randrange(10_000, 100_000))
    return reply + str(_EDITORS["signature"][request.language]).format(_EDITORS["names"][request.language][editor])


def handled(stretch: Stretch, serve: Serve) -> Iterator[LoggedRow]:
    """Each reply as it was shown, and as its editor sent it. The same arguments give the same events."""
    rng = random.Random(str(stretch.start))
    for number in range(stretch.sessions):
        editor, session = rng.randrange(len(_EDITORS["names"]["en"])), f"s{stretch.start:%y%m%d}n{number}"
        case, reply, served = serve(rng, f"editor-{editor}", session)
        shown = stretch.start + stretch.length * number / stretch.sessions
        about = {"agent_id": AGENT, "user_id": f"editor-{editor}", "session_id": session, "message_id": session}
        texts = {"context": case.request.context, "retrieved": case.article and [case.article], "original": reply}
        yield about | {"timestamp": shown, "feedback_type": "shown"} | texts | served
        sent = {"feedback_type": "text_correction", "edited": _sent(rng, editor, case.request, reply)}
        yield about | {"timestamp": shown + timedelta(seconds=rng.uniform(10, 60))} | sent
