"""Cutting a reply into sentences as it arrives, with its code, links and tool calls out of every fix's reach."""

import re
from typing import NamedTuple

from feedback_pipeline.text.scripts import HAN
from feedback_pipeline.text.sentences import sentence_ends

KEPT = "\ufffc"
"""Stands in a sentence for something that no fix may touch."""

_UNTOUCHABLE = re.compile(
    "|".join(
        (
            KEPT,
            r"``.{1,2000}?``|`[^`]{1,2000}`",
            r"!?\[[^\[\]]{0,500}\]\((?:[^()]|\([^()]{0,500}\)){0,2000}+\)|\[[A-Z_]+_\d+\]",  # a link, a masked detail
            r"<(code|a|kbd|pre|tool_call|function_calls?|tool_use)\b[^<>]{0,2000}>.{0,2000}?</\1>|</?[A-Za-z][^<>]{0,2000}>",
            r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]{0,2000}\}){0,2000}+\}){0,2000}+\}",
            r"(?:[a-z]{2,10}://|www\.|mailto:)[!-~]*[A-Za-z0-9/=#_-]",
            # From the start of a word: an address, a domain or file, a path, or a call.
            r"(?<![A-Za-z0-9_./+-])(?:[A-Za-z0-9_./+-]++@[A-Za-z0-9.-]*[A-Za-z0-9]"
            r"|(?:[A-Za-z0-9_/-]++\.)+[a-z]{2,}(?:/[!-~]*[A-Za-z0-9/])?"
            r"|/[A-Za-z_][A-Za-z0-9_-]*+/[A-Za-z0-9_/-]*"
            r"|[A-Za-z_][A-Za-z0-9_.]*+\((?:[^()=\"]{0,200}+[=\"][^()]{0,2000}+)?\))",
        )
    )
)
_MARK = re.compile(rf"(?:[-*+•·–]|\d{{1,2}}[.)]|\(\d{{1,2}}\)|#{{1,6}})[ \t]+|\d{{1,2}}、[ \t]*|\d{{1,2}}\.(?=[{HAN}])")
_BOLD = re.compile(r"\*\*.{1,300}?\*\*")
_FENCE = re.compile(r"`{3,}(?=[^`]*$)|~{3,}")
_TAG = re.compile(r"<(code|pre|script|style|think|tool_calls?|function_calls?|function|tool_use|invoke)\b")
_JSON = re.compile(r"\{|\[\s*(?:[{\[\"]|$)")
_JSON_TEXT = re.compile(r'"(?:[^"\\]|\\.)*+"?')
_MAY_OPEN = re.compile(r"[`~<{\[*(\"“‘（「『《【]|(?<!\w)'")
_MAY_END = re.compile(r"[.!?。！？]")


class Sentence(NamedTuple):
    gap: str
    """The white space before it."""
    mark: str
    """Its line's list or heading mark, with the space after that."""
    text: str
    kept: tuple[str, ...] = ()
    """What each `KEPT` in the text stands for."""
    is_first: bool = False
    is_last: bool = False

    @property
    def is_code(self) -> bool:
        return self.text == KEPT

    def __str__(self) -> str:
        parts = self.text.split(KEPT)
        return self.gap + self.mark + "".join(part + kept for part, kept in zip(parts, (*self.kept, ""), strict=True))


class Splitter:
    """However a reply is cut into pieces, the same sentences come out, and they join to make the reply."""

    def __init__(self) -> None:
        self._line = self._gap = self._closer = ""
        self._depth = 0
        self._is_mid_line = self._has_begun = self._is_in_list = self._waits_for_line = False
        self._newest: Sentence | None = None

    def feed(self, piece: str) -> list[Sentence]:
        """The sentences that are now known to be whole, and not to be the last."""
        *ends, rest = piece.split("\n")
        found = []
        for end in ends:
            found += self._read(self._line + end, is_whole=True)
            self._gap += "\n"
        recent, self._line = self._line[-8:] + rest, self._line + rest
        if not self._waits_for_line and _MAY_END.search(recent):
            self._waits_for_line = bool(self._closer or self._depth or _MAY_OPEN.search(self._line))
            found += [] if self._waits_for_line else self._read(self._line, is_whole=False)
        if self._newest:
            found.insert(0, self._newest)
        self._newest = found.pop() if found and (not self._line or self._line.isspace()) else None
        return found

    def close(self) -> tuple[list[Sentence], str]:
        """The remaining sentences, and the white space that ends the reply."""
        found = [*filter(None, [self._newest]), *self._read(self._line, is_whole=True)]
        return found[:-1] + [last._replace(is_last=True) for last in found[-1:]], self._gap

    def _is_code(self, line: str, indent: str) -> bool:
        """Whether this line is part of a fenced or indented block, a tool call or JSON."""
        if self._closer:
            is_closed = self._closer in line if self._closer[0] == "<" else line.startswith(self._closer)
            self._closer = "" if is_closed else self._closer
        elif self._depth or _JSON.match(line):
            bare = _JSON_TEXT.sub("", line)
            self._depth = max(0, self._depth + sum(map(bare.count, "{[")) - sum(map(bare.count, "}]")))
        elif fence := _FENCE.match(line):
            self._closer = fence[0]
        elif (tag := _TAG.match(line)) and tag[1] != "code":
            self._closer = "" if f"</{tag[1]}>" in line else f"</{tag[1]}>"
        else:
            return indent.startswith(("    ", "\t")) and not self._is_in_list and not _MARK.match(line)
        return True

    def _read(self, line: str, is_whole: bool) -> list[Sentence]:
        """Of a line that isn't whole, the last sentence stays unread."""
        body = line.strip()
        indent, mark = line[: len(line) - len(line.lstrip())], ""
        ending = line[len(indent) + len(body) :]
        pieces: list[tuple[str, str, tuple[str, ...]]] = []
        if body and not self._is_mid_line and self._is_code(body, indent):
            pieces = [("", KEPT, (body,))]
        elif body:
            mark = found[0] if not self._is_mid_line and (found := _MARK.match(body)) else ""
            pieces = _sentences(body[len(mark) :])
            self._open_block(body)
        if not is_whole:
            if len(pieces) < 2:
                return []
            space, text, kept = pieces.pop()
            self._line = str(Sentence(space, "", text, kept)) + ending
        if body and not self._is_mid_line:
            self._is_in_list = bool(mark) or (self._is_in_list and bool(indent))
        self._gap += indent
        sentences = []
        for space, text, kept in pieces:
            sentences.append(Sentence(self._gap + space, mark, text, kept, is_first=not self._has_begun))
            self._gap, mark, self._has_begun = "", "", True
        self._is_mid_line = not is_whole
        if is_whole:
            self._line, self._gap, self._waits_for_line = "", self._gap + ending, False
        return sentences

    def _open_block(self, line: str) -> None:
        """A block may also open at the end of a line of prose."""
        if (tag := _TAG.search(line)) and f"</{tag[1]}>" not in line[tag.end() :] and "`" not in line:
            self._closer = f"</{tag[1]}>"
        elif line.count("```") == 1:
            self._closer = "```"
        elif line.endswith(("{", "[{")):
            self._depth = 1 + line.endswith("[{")


def _sentences(line: str) -> list[tuple[str, str, tuple[str, ...]]]:
    """Each sentence's leading space, its text, and what is kept in it."""
    kept: list[str] = []

    def keep(found: re.Match[str]) -> str:
        kept.append(found[0])
        return KEPT

    line = _UNTOUCHABLE.sub(keep, line)
    pieces, start, used = [], 0, 0
    for end in (*sentence_ends(_BOLD.sub(lambda bold: "X" * len(bold[0]), line)), len(line)):
        text = line[start:end].lstrip()
        count = text.count(KEPT)
        pieces.append((line[start : end - len(text)], text, tuple(kept[used : used + count])))
        start, used = end, used + count
    return pieces


def split(reply: str) -> tuple[list[Sentence], str]:
    """A whole reply's sentences, and the white space that ends it."""
    splitter = Splitter()
    sentences = splitter.feed(reply)
    rest, ending = splitter.close()
    return sentences + rest, ending
