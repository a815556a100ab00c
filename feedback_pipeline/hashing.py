"""Content hashes that are the same on every machine and in every release."""

import hashlib
import hmac
import json
from pathlib import Path

_JSON = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=str, check_circular=False)


def digest(*parts: object, length: int = 16) -> str:
    """Hash JSON-like values. Dates and times hash as their text."""
    return hashlib.sha256(_JSON.encode(parts).encode()).hexdigest()[:length]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def pseudonym(key: bytes, value: str) -> str:
    return "u" + hmac.digest(key, value.encode(), "sha256").hex()[:16]
