"""The rules that prevent recurring mistakes."""

from feedback_pipeline.schemas.erasing import Elsewhere
from feedback_pipeline.schemas.patterns import PATTERNS
from feedback_pipeline.schemas.table import COUNT, NUMBER, TEXT, TEXTS, TIME, Table

RULES = Table(
    "rules",
    PATTERNS.pick("week", "agent_id", "pattern_id", "intent", "cause", "fix_in")
    | {
        "rule_id": (TEXT, "The rule's id."),
        "status": (TEXT, "draft, approved, rejected, in_test, active or retired."),
        "text": (TEXT, "The instruction."),
        "description": (TEXT, "The mistake that it prevents."),
        "author": (TEXT, "A person, llm:MODEL, or evidence for a draft that no LLM wrote."),
        "reviewer": (TEXT, "Who last approved, rejected or retired it."),
        "priority": (COUNT, "Higher goes first."),
        "scope": (TEXT, "The requests that it applies to."),
        "evidence": (TEXTS, "Events that it was drafted from."),
        "replay": (TEXT, "What replaying it showed."),
        "replay_outcome": (TEXT, "passed, failed or not tested."),
        "fixes": (TEXTS, "What its fixes do, in words."),
        "saved_share": (NUMBER, "The share of recent editing that its fixes would have saved."),
        "worse_share": (NUMBER, "The share of recent replies that they would have made worse."),
        "reached": (COUNT, "How many of its pattern's recent requests would get it in their prompt..."),
        "reachable": (COUNT, "...and how many there are."),
        "resolved_until": (TIME, "Its pattern's feedback up to this time counts as resolved."),
    },
    erased=Elsewhere("the rules among the decisions"),
)
