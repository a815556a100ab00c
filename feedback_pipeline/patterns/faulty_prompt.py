"""Finding the mistakes that a system prompt dictates."""

from collections.abc import Mapping
from typing import Any

from feedback_pipeline.contract import chat
from feedback_pipeline.edits.text import TOKEN, words_only

_DISTINCTIVE_BYTES = 12


def system_prompt(context: str | None) -> str:
    return "\n\n".join(chat.text_of(turn) for turn in chat.messages_of(context) if turn["role"] == "system")


def rewritten_prompt(edit: Mapping[str, Any]) -> str | None:
    """The system prompt with the user's fix made in it, if it says once what the user took out."""
    prompt = system_prompt(edit["context"])
    for span in (edit["spans"] or [])[:8] if prompt else []:
        removed, added = span["removed"].strip(), span["added"].strip()
        if len(words_only(removed).encode()) < _DISTINCTIVE_BYTES:
            # A bare "30" could be anything, so it must stand before the same word.
            following = edit["original"][span["original_end"] :][:40]
            word = TOKEN.search(following)
            if not removed[:1].isdigit() or not added or not word or not words_only(word[0]):
                continue
            removed, added = removed + following[: word.end()], added + following[: word.end()]
        before, found, after = prompt.partition(removed)
        if found and removed not in after and not before[-1:].isdigit():
            return f"{before}{added}{after}"
    return None
