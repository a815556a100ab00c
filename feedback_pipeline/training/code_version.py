"""What tells one state of the training code from another. It loads no torch."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from feedback_pipeline.hashing import digest, file_digest

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = ("torch", "transformers", "peft", "trl")


@cache
def code_version() -> str:
    """Of the whole package, since the trainers import much of it, and of the libraries that they run on."""
    sources = sorted((file.relative_to(_PACKAGE).as_posix(), file_digest(file)) for file in _PACKAGE.rglob("*.py"))
    return digest(sources, [version(name).partition("+")[0] for name in _LIBRARIES])
