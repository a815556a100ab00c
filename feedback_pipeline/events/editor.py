"""Undoing what editors do: rebuilding a text from keystrokes, and taking off rich-text HTML and link tracking."""

import re
from html import unescape
from typing import Any
from urllib.parse import unquote

from markdownify import markdownify

from feedback_pipeline.contract.event import MAX_REPLY_CHARS

_EDITOR_TAGS = (
    "p|div|br|span|b|strong|i|em|u|s|strike|font|ul|ol|li|a|h[1-6]|blockquote|code|pre|sub|sup|mark|hr"
    "|table|thead|tbody|tr|td|th"
)
_TAG = re.compile(rf"</?(?:{_EDITOR_TAGS})(?:\s+[\w:-]+\s*=[^<>]{{0,2000}})?\s*/?>", re.IGNORECASE)
_STRUCTURE = re.compile(r"<br\s*/?>|</[a-z][a-z1-6]{0,9}>", re.IGNORECASE)
_WRAPPED = re.compile(r"\s*<(?:p|div)[\s>]", re.IGNORECASE)
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]{1,2000}`", re.DOTALL)
_ENTITY = re.compile(r"&(?:nbsp|amp|lt|gt|quot|apos|[lr][sd]quo|[mn]dash|hellip|#[0-9]{2,6}|#x[0-9A-Fa-f]{2,5});")
_LINK = re.compile(r"https?://[^\s<>\"'()\[\]，。；）]+(?<![.,;:!?])")
_REDIRECT = re.compile(r"https?://(?:click|track|tracking|links?|email|url[0-9]+|[a-z0-9]+\.ct)\.[^/]+/.*[\w%-]{24}")
_TAGS = re.compile(r"/?(?:[?&](?:utm_|mc_|_hs|_ga|gclid|fbclid)[^&]*+)+")
_MAX_LINKS = 50
_HELD = re.compile("\ue000(\\d+)\ue001")


class BadOps(ValueError):
    """The operations don't fit the original text, or make one that is too long."""


def apply_ops(original: str, ops: list[dict[str, Any]], unit: str | None) -> str:
    """Replay inserts and deletes in order. Each offset is into the text as it then stands."""
    encoding, width = ("utf-16-le", 2) if unit == "utf16" else ("utf-32-le", 4)
    buffer = bytearray(original.encode(encoding))
    try:
        for op in ops:
            start, given = op["at"] * width, op.get("text", "").encode(encoding)
            end = start if op["op"] == "insert" else start + (op.get("length", 0) * width or len(given))
            if end > len(buffer) or (op["op"] == "delete" and given and buffer[start:end] != given):
                raise BadOps
            buffer[start:end] = given if op["op"] == "insert" else b""
        edited = buffer.decode(encoding)
    except UnicodeError:
        raise BadOps from None
    if len(edited) > MAX_REPLY_CHARS:
        raise BadOps
    return edited


def _has_html(text: str) -> bool:
    prose = _CODE.sub("", text)
    return any(_TAG.fullmatch(tag[0]) for tag in _STRUCTURE.finditer(prose))


def _to_text(html: str, like: str) -> str:
    """The text as `like` would write it: with Markdown's emphasis only if `like` has any."""
    held: list[str] = []

    def hold(match: re.Match[str]) -> str:
        # Code that the editor didn't touch stays as it is. Code that it wrapped in tags is its text.
        if match[0] not in like and re.search(r"<br\s*/?>|</p>|&lt;|&gt;|&amp;", match[0]):
            return match[0]
        held.append(match[0])
        return f"\ue000{len(held) - 1}\ue001"

    source = re.sub("<", lambda m: "<" if _TAG.match(m.string, m.start()) else "&lt;", _CODE.sub(hold, html))
    plain = [] if re.search(r"\*\S|\b_\w", like) else ["b", "strong", "i", "em"]
    plain += [] if "](" in like else ["a"]
    text: str = markdownify(
        source,
        strip=plain,
        heading_style="atx",
        bullets="*" if re.search(r"(?m)^\* ", like) else "-",
        escape_asterisks=False,
        escape_underscores=False,
    )
    text = text.replace("  \n", "\n").replace("\u00a0", " ").strip()
    if "\n" in like and "\n\n" not in like:
        text = text.replace("\n\n", "\n")  # the editor made a paragraph of each line
    return _HELD.sub(lambda match: held[int(match[1])] if int(match[1]) < len(held) else match[0], text)


def without_editor_html(original: str, edited: str) -> tuple[str, str]:
    """Both texts without an editor's tags. A draft's own HTML stays, unless both texts are wrapped in paragraphs."""
    if "<" not in edited or not _has_html(edited):
        if _ENTITY.search(_CODE.sub("", edited)) and not _ENTITY.search(original):
            edited = _ENTITY.sub(lambda entity: unescape(entity[0]).replace("\u00a0", " "), edited)
        return original, edited
    try:
        if not _has_html(original):
            return original, _to_text(edited, original)
        if _WRAPPED.match(original) and _WRAPPED.match(edited):
            return _to_text(original, ""), _to_text(edited, "")
    except RecursionError:
        pass  # no editor nests tags hundreds deep
    return original, edited


def without_tracking(original: str, edited: str) -> str:
    """The edited text with the reply's own links, where the sender wrapped or tagged them.

    This comes before masking, after which a tracked link and a corrected one look alike.
    """
    drafted, sent = (list(dict.fromkeys(_LINK.findall(text)))[:_MAX_LINKS] for text in (original, edited))
    lost = [link for link in drafted if link not in sent]
    gained = [link for link in sent if link not in drafted]
    restored: dict[str, str] = {}
    for at, link in enumerate(gained):
        opened = unquote(unquote(link))
        for old in lost:
            is_wrapped = unquote(old) in opened[1:]
            if is_wrapped or _TAGS.fullmatch(link.removeprefix(old)):
                restored[link] = max(old, restored.get(link, ""), key=len)
        if link not in restored and len(lost) == len(gained) and _REDIRECT.match(link):
            restored[link] = lost[at]
    return _LINK.sub(lambda link: restored.get(link[0], link[0]), edited) if restored else edited
