"""Taking out of a text what editing software does to its form, while remembering where each character was."""

import re
import unicodedata
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

_INVISIBLE = "\u00ad\u200b\u200c\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff\ufe0e\ufe0f"
_ARTEFACT = re.compile(
    rf"(?P<code>```.*?```|`[^`\n]+`)|\r\n?|[{_INVISIBLE}]+|\\(?=[!-/:-@\[\]^_{{-~\n])"
    r"|(?: |(?<![A-Za-z_\n]))(?<!^)\[\d{1,2}(?:, ?\d{1,2})*\](?![(:])"  # citation marks
    r"| ?##\d{1,3}\$\$|【\d[^【】\n]{0,8}†[^【】\n]{0,80}】| ?\[(?:\^|ID:|doc)\d{1,3}\]"
    r"|(?<=[|: ]-)-++(?=[: ]*\|)"  # the padding of a table's rule
    r"|(?P<loose>\w[\u0300-\u036f\u3099\u309a]+|[\uf900-\ufaff\ufb00-\ufb06…])",
    re.DOTALL,
)
_LINE_END = re.compile(r"\r\n?")
_ALIKE = str.maketrans(
    dict(zip("‘’‚‛“”„‟‐‑\u00a0\u202f\u2007\u2009\u3000\t\u2028\u2029", "''''\"\"\"\"--      \n\n", strict=True))
    | {chr(0xFEE0 + code): chr(code) for code in range(ord("0"), ord("z") + 1) if chr(code).isalnum()}
)
_BULLET = re.compile(r"(?m)(?<![^\n ])[*+•◦▪●·‣–](?= )")
_WRAP = re.compile(r"(?<=[^\n]{54}[a-z,;])\n(?=[a-z])")


@dataclass(frozen=True)
class Plain:
    text: str
    """In one Unicode form, without carriage returns, invisible characters, citation marks or Markdown's escapes."""
    shifts: list[tuple[int, int]]
    """From each of these offsets on, what must be added to find the place in the raw text."""

    def raw(self, offset: int) -> int:
        return offset + self.shifts[bisect_right(self.shifts, offset, key=lambda shift: shift[0]) - 1][1]

    @cached_property
    def compared(self) -> str:
        """As long as `text`, with one spelling for the quotes, spaces, bullets and line wraps that software swaps."""
        text = _WRAP.sub(" ", self.text.translate(_ALIKE))

        def bullet(match: re.Match[str]) -> str:
            return match[0] if text[max(0, match.start() - 12) : match.start()].rpartition("\n")[2].strip() else "-"

        return _BULLET.sub(bullet, text)


def plain(raw: str) -> Plain:
    pieces, shifts, position, length = [], [(0, 0)], 0, 0
    for match in _ARTEFACT.finditer(raw):
        if match["code"]:
            if "\r" not in match[0]:
                continue
            new = _LINE_END.sub("\n", match[0])
        elif match["loose"]:
            new = unicodedata.normalize("NFKC", match[0])
        else:
            new = "\n" if match[0][0] == "\r" else ""
        pieces += [raw[position : match.start()], new]
        length, position = length + match.start() - position + len(new), match.end()
        # What was dropped belongs to the character after it, as an escape does.
        shifts.append((length + (not new), position - length))
    return Plain("".join(pieces) + raw[position:], shifts)
