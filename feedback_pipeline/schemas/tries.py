"""What offline evaluation predicted for each candidate, and the answers that it rests on."""

from feedback_pipeline.schemas.edits import EDITS
from feedback_pipeline.schemas.erasing import ByEvent, NoText
from feedback_pipeline.schemas.table import COUNT, NUMBER, TEXT, TEXTS, TIME, Table

TRIES = Table(
    "tries",
    {"try_id": (TEXT, "One candidate against the live release, on one set of requests.")}
    | EDITS.pick("agent_id")
    | {
        "tried_at": (TIME, "When."),
        "release_id": (TEXT, "The candidate."),
        "against": (TEXT, "The live release, or live for the assistant as it was."),
        "model": (TEXT, "The model that answered for the candidate."),
        "run_id": (TEXT, "Its run in MLflow."),
        "verdict": (TEXT, "better, same or worse."),
        "reasons": (TEXTS, "The verdict's reasons, in words."),
        "measure": (TEXT, "needs_edit, a guard, pattern/ and a pattern's id, length, cost, seconds and so on."),
        "language": (TEXT, "all, or one language where there are several."),
        "requests": (COUNT, "The requests on which both have the measure."),
        "live": (NUMBER, "The live release's mean."),
        "candidate": (NUMBER, "The candidate's."),
        "low": (NUMBER, "The 95% interval of candidate - live, from here..."),
        "high": (NUMBER, "...to here."),
    },
    erased=NoText(),
)

TRIED_ANSWERS = Table(
    "tried_answers",
    TRIES.pick("try_id", "agent_id", "release_id", "run_id")
    | EDITS.pick("content_hash", "event_id")
    | {
        "request": (TEXT, "The last thing that the customer said."),
        "sent": (TEXT, "What the team sent."),
        "live": (TEXT, "The live release's answer, after its fixes."),
        "candidate": (TEXT, "The candidate's."),
        "live_needs": (TEXTS, "The patterns whose change the live answer would need, and the guards that it trips."),
        "candidate_needs": (TEXTS, "The same for the candidate's."),
    },
    erased=ByEvent(),
)

MADE_FROM = Table(
    "made_from",
    EDITS.pick("agent_id")
    | {
        "subject": (TEXT, "export, or a hash of a suggested prompt."),
        "until": (TIME, "The time of the newest reply that it was made from. It is tried on later ones."),
    },
    erased=NoText(),
)
