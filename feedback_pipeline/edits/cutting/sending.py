"""What happens to a reply between the model and the customer that no editor did.

Mail quoting is found here because the maintained parsers miss the Chinese headers, and take sign-offs for part of it.
"""

import re

import polars as pl

from feedback_pipeline.edits.language import language
from feedback_pipeline.edits.lexicon import sentence_vectors
from feedback_pipeline.text.words import TOKEN

_REASONING = re.compile(
    r"\s*(?:<(think|thinking|reasoning|thought)>.*?</\1>|<details type=\"reasoning\".*?</details>|[^<]*</think>)\s*",
    re.DOTALL | re.IGNORECASE,
)
_QUOTE_HEADER = re.compile(
    r"""^[>* ]{0,6}(?:
        (?:On|Le|Am|El|Il|Op|Em|在)\b.{0,120}\d.{0,160}\n?.{0,120}
            (?:wrote|écrit|schrieb|escribió|scritto|schreef|escreveu).{0,80}:
        |.{0,120}\d.{0,160}(?:写道|寫道)\ ?[:：]
        |[-_—=]{2,40}\ ?(?:Original\ Message|Forwarded\ message|Replied\ Message
            |原始邮件|原始郵件|回复的原邮件|转发的?邮件)\ ?[-_—=]{2,40}
        |(?:[-_]{5,80}\n+)?\**(?:From|发件人|寄件者)\**\ ?[:：].{1,200}
            \n+\**(?:Sent|Date|To|发送时间|发送日期|日期|时间|收件人)\**\ ?[:：]
    )""",
    re.MULTILINE | re.VERBOSE | re.IGNORECASE,
)
VARIABLE = re.compile(
    r"\{\{[^{}\n]{1,80}\}\}|\$?\{[\w.!]{1,60}\}|%[A-Za-z][\w.]{2,40}%|\*\|[A-Z_:]{2,40}\|\*|<[A-Z][A-Z_0-9]{2,40}>"
)
BLACKED_OUT = re.compile(r"[\u2580-\u259f]{2,}|(?i:[\[<(]redacted[\]>)])")
_ELIDED = re.compile(r"(?i)(?:\.\.\.|…) ?[(\[<][^)\]>\n]{0,40}truncated")
_SHORTEST_LIMIT = 70  # an SMS in Chinese
_SHORTEST_CELL = 250  # columns and logs end at a multiple of this, or at a power of two
_SAME_MEANING, _FEW_SHARED = 0.7, 0.35  # a translation has at least this cosine, and at most this share of words


def unseen_reasoning(original: str, edited: str) -> int:
    """Where the reply starts, after a reasoning block that the edited text lacks."""
    found = _REASONING.match(original)
    return found.end() if found and not _REASONING.match(edited) else 0


def quoted_thread(original: str, edited: str, conversation: str) -> int:
    """Where the earlier mail starts, below the reply. The text's length if there is none."""
    for header in _QUOTE_HEADER.finditer(edited):
        if edited[: header.start()].strip() and header[0].strip() not in original:
            return len(edited[: header.start()].rstrip())
    lines = edited.rstrip().split("\n")
    quote: list[str] = []
    while lines and (lines[-1].startswith(">") or not lines[-1].strip()):
        quote.append(lines.pop().lstrip("> ").strip())
    said = [line for line in quote if line]
    if not lines or not said or any(line in original for line in said):
        return len(edited)
    if len(lines) > 1 and re.search(r"\d.*[:：]\s*$", lines[-1][-200:]):
        lines.pop()
    elif not any(line in conversation for line in said[:20]):
        return len(edited)
    return len("\n".join(lines).rstrip())


def length_cut(original: str, edited: str) -> tuple[int, int] | None:
    """Where both texts end, if the sent one breaks off in mid-clause. A person would have finished it."""
    sent = edited.rstrip().removesuffix("...").rstrip()
    if len(sent) < _SHORTEST_LIMIT - 3 or not sent[-1].isalnum() or sent[-24:] not in original:
        return None
    places = (found.start() for found in re.finditer(re.escape(sent[-24:]), original))
    at = min(places, key=lambda start: abs(start + 24 - len(sent)))
    rest = original[at + 24 :]
    goes_on = rest.lstrip(" ")[:1].isalnum() and not rest.rstrip()[-1].isalnum()
    return (at + 24, len(sent)) if goes_on or (rest[:1].isascii() and rest[:1].isalpha()) else None


def is_truncated(original: str, edited: str) -> bool:
    """Whether a log or an export cut the draft short, so that what the editor saw isn't known."""
    if _ELIDED.search(original) or _ELIDED.search(edited):
        return True
    size, last_line = len(original), original.rstrip().removesuffix("...").rpartition("\n")[2]
    if size < _SHORTEST_CELL or len(last_line) < _SHORTEST_LIMIT or not last_line[-1].isalnum():
        return False
    is_at_a_limit = size % _SHORTEST_CELL == 0 or 1 in (size.bit_count(), (size + 1).bit_count())
    return is_at_a_limit or length_cut(edited, original) is not None


def is_translation(original: str, edited: str) -> bool:
    """The same meaning in words of another language. Two texts in one language share at least their small words."""
    old, new = ({t for t in TOKEN.findall(text[:2000].lower()) if t[0].isalpha()} for text in (original, edited))
    if min(len(old), len(new)) < 3 or len(old & new) > _FEW_SHARED * min(len(old), len(new)):
        return False
    languages = set(pl.select(language(pl.lit(pl.Series([original[:2000], edited[:2000]])))).to_series())
    if len(languages) == 1 or "mixed" in languages:
        return False
    before, after = sentence_vectors([original, edited])
    return float(before @ after) >= _SAME_MEANING
