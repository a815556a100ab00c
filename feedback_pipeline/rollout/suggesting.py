"""Proposing a better system prompt: it is made from the older requests, and tried on the newer."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from upath import UPath

from feedback_pipeline.client.injection import tokens_in
from feedback_pipeline.errors import UserError
from feedback_pipeline.evaluation.comparison import Verdict
from feedback_pipeline.evaluation.held_out import note_prompt
from feedback_pipeline.evaluation.requests import standing_prompt
from feedback_pipeline.evaluation.suggesting import Search, best_prompt, vetting_for
from feedback_pipeline.evaluation.trying import Tried
from feedback_pipeline.masking.finds import PLACEHOLDER
from feedback_pipeline.progress import say
from feedback_pipeline.rollout import adding, log
from feedback_pipeline.rollout.trying import Desk
from feedback_pipeline.rules import store
from feedback_pipeline.rules.store import IN_FORCE, RuleStatus
from feedback_pipeline.stage import Summary
from feedback_pipeline.training.local_model import connect

_ROOM = 2000  # characters beyond the live prompt's
_MIN_REQUESTS = 30


class Suggested(Summary):
    search: str
    finding: str | None = None
    outcome: str

    def lines(self) -> Iterator[str]:
        yield from filter(None, (self.search, self.finding, self.outcome))


@dataclass(frozen=True)
class Suggestion:
    summary: Suggested
    live_prompt: str
    tried: Tried | None = None
    """None where no rewrite did better than the live prompt."""


def _wanted(desk: Desk) -> dict[str, str]:
    """Each pattern's rule as it now stands, or else its own instruction. Not those whose rule was turned down."""
    wanted = {check.pattern_id: check.instruction for check in desk.checks}
    rules, worded = store.read(desk.deployment.decisions, desk.agent), defaultdict(list)
    for rule in (rule for rule in rules if rule.status in (RuleStatus.DRAFT, *IN_FORCE)):
        for pattern_id in wanted.keys() & {rule.pattern_id, *(rule.fixes_from or ())}:
            worded[pattern_id].append(rule.text)
    refused = {rule.pattern_id for rule in rules if rule.reviewer or rule.status == RuleStatus.REJECTED} - worded.keys()
    return {name: " ".join(worded.get(name, [text])) for name, text in wanted.items() if name not in refused}


def _account_of(search: Search) -> str:
    unusable = "".join(f"; for {count}, {why}" for why, count in Counter(search.unusable).most_common())
    usable = search.rewrites - len(search.unusable)
    return (
        f"The search took {search.calls:,} calls. {usable} of its {search.rewrites} rewrites could be tried{unusable}."
    )


def _knows_the_prompt(desk: Desk) -> bool:
    """Whether the prompt that the search began from could be served as it is."""
    logged = standing_prompt(desk.recent)
    is_whole = 2 * sum(request.system_prompt.strip() == logged for request in desk.recent) > len(desk.recent)
    return bool(desk.live.system_prompt) or (is_whole and not PLACEHOLDER.search(logged))


def _queued(desk: Desk, candidate: log.Candidate, tried: Tried, file: UPath, person: str) -> str:
    """Only a better prompt becomes the candidate that waits, and never in another's place."""
    saved = f"It is saved as {desk.deployment.models.place.on_disk(file)}"
    if tried.verdict != Verdict.BETTER:
        return f"{saved}, and isn't added."
    if not _knows_the_prompt(desk):
        return f"{saved}. The logged prompt has parts that are masked or vary: put those right, and `release add` it."
    with desk.deployment.decisions.lock:
        state = log.read(desk.deployment.decisions, desk.agent)
        if any(change.candidate.parts == candidate.parts for change in state.changes):
            return f"{saved}, and has been added before."
        if state.waiting and state.waiting.parts != (state.live.parts if state.live else [None] * len(log.PARTS)):
            return f"{saved}. {state.waiting.stem} is waiting, and `release add --system-prompt` would displace it."
        added = adding.offer(desk.deployment, desk.agent, candidate, tried.finding, person)
    return f"{saved}, and waits as {added.release.release_id}."


def suggest(desk: Desk, person: str, limit: int | None = None) -> Suggestion | str:
    """`limit` is the most requests to try it on. A text says why there is nothing to make a prompt from."""
    settings, models = desk.deployment.settings, desk.deployment.models
    live, limit = desk.arm(desk.live), limit or settings.evaluation.requests
    requests = desk.requests(2 * max(limit, settings.evaluation.requests))
    if len(requests) < _MIN_REQUESTS:
        return f"it takes {_MIN_REQUESTS} past requests with their `context`, and there are {len(requests)}"
    if not (wanted := _wanted(desk)):
        return "the team has no pattern for a prompt to prevent"
    older = requests[: -min(limit, len(requests) // 3)]
    prompt = desk.live.system_prompt or standing_prompt(desk.recent)
    max_chars, max_calls = settings.suggest.max_prompt_chars or len(prompt) + _ROOM, settings.suggest.max_calls
    uses = (use.over(settings.llm) for use in (settings.rules.drafter, settings.rules.assistant))
    if (writing := next((llm for llm in uses if llm.model), None)) is None:
        raise UserError("No model is set to write a prompt. Under [llm] in settings.toml, give a url and a model.")
    writer = desk.cached(connect(writing), tokens_in(prompt) + _ROOM)
    say(f"{writing.model} looks for a prompt of at most {max_chars:,} characters, in at most {max_calls:,} calls.")
    evaluator = desk.evaluator(older, [check for check in desk.checks if check.pattern_id in wanted])
    search = Search(
        evaluator, live, writer, wanted, vetting_for(prompt, wanted.values(), requests, evaluator), max_chars
    )
    best, account = best_prompt(search, prompt, older, max_calls), _account_of(search)
    if best == prompt:
        return Suggestion(Suggested(search=account, outcome="None did better than the live prompt."), prompt)
    note_prompt(models.lineage, desk.agent, best, older[-1].timestamp)
    candidate = adding.candidate_of(desk.deployment, desk.agent, {"system_prompt": best})
    release = adding.as_served(desk.deployment, desk.agent, candidate)
    [tried] = desk.try_on(live, [desk.arm(release)], requests[len(older) :])
    models.place.write_text(file := models.place.root / "prompts" / f"{candidate.stem}.txt", best + "\n")
    outcome = _queued(desk, candidate, tried, file, person)
    return Suggestion(Suggested(search=account, finding=tried.finding, outcome=outcome), prompt, tried)
