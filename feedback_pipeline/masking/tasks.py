"""Telling a conversation with someone from work on a text, where the people in it are the subject."""

from feedback_pipeline.contract import chat
from feedback_pipeline.masking.finds import regex
from feedback_pipeline.masking.folding import folded
from feedback_pipeline.masking.voices import Event

_INSTRUCTION = regex(
    r"""\W{0,3}(?:(?:please|can\ you|could\ you|you|your\ (?:job|task)\ is\ to)\ ){0,2}
        (?:(?:summari[sz]e|translate|proofread|paraphrase|rewrite|copy-?edit|simplify)s?\b
          |(?:write|give\ me)\ a\ summary
          |(?:are|you're)\ an?\ (?:[\w-]+\ ){0,2}(?:translator|summari[sz]er|proofreader|copy\ editor)
          |[^，。！？\n]{0,12}(?:总结|摘要|概括|翻译|[翻译]成|润色|改写|校对))"""
)
_ABOUT_SOMEONE = regex(r"(?:tell\ me\ about|who\ (?:is|was))\ (?!.*\b(?:i|me|my|our?)\b)|[^我]{2,12}是谁")
_READER = regex(r"\byou(?:rs?)?\b|[你您]")
_OPENING_CHARS = 200


def is_about_a_text(messages: list[chat.Message]) -> bool:
    """The system prompt or the request opens by asking for a summary, a translation or the like."""
    prompt = folded(chat.system_prompt_of(messages)[:_OPENING_CHARS]).text
    request = folded(chat.request_of(messages)[:_OPENING_CHARS]).text
    return bool(_INSTRUCTION.match(prompt) or _INSTRUCTION.match(request) or _ABOUT_SOMEONE.match(request))


def has_reader(event: Event) -> bool:
    """A reply with no conversation, nothing looked up and no “you” is written for no one."""
    is_served = event["session_id"] or event["retrieved"] or event["tools"] or event["original_tool_calls"]
    return bool(is_served or _READER.search(f"{event['original']} {event['edited']}"))
