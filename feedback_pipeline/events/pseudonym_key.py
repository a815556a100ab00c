"""The key behind the pseudonyms. With any other, forgotten and excluded people would pass for strangers."""

import hashlib
import re
import secrets
from contextlib import suppress
from pathlib import Path

from feedback_pipeline.errors import StoreError
from feedback_pipeline.storage.files import write_text
from feedback_pipeline.storage.sharing import address_of

FILE = "raw/pseudonym.key"
CHECKSUM = "pseudonym.sha256"
"""It lies outside `raw/`, so that it tells when that folder has another home's key."""


def create(home_root: Path) -> None:
    write_text(home_root / FILE, secrets.token_hex(32), 0o600)


def _refusal(home_root: Path, fault: str) -> StoreError:
    return StoreError(
        f"{address_of(home_root / FILE)} {fault}. Without that key, people who were forgotten can't be kept out, so no "
        "event is taken in. Nothing was lost. Restore the file from a backup. If there is none, ingest your files "
        "into a new home, and repeat each `forget` there."
    )


def read(home_root: Path) -> bytes:
    try:
        key = (home_root / FILE).read_bytes()
    except FileNotFoundError:
        raise _refusal(home_root, "is missing") from None
    except OSError as error:
        raise StoreError(f"{home_root / FILE} can't be read: {error.strerror}. Run this as the home's owner.") from None
    if not key:
        raise _refusal(home_root, "is empty")
    if not re.fullmatch(rb"[0-9a-f]{64}", key):
        raise _refusal(home_root, "is damaged: it should be 64 hexadecimal digits, with no line end")
    checksum = home_root / CHECKSUM
    if checksum.exists() and checksum.read_text().strip() != hashlib.sha256(key).hexdigest():
        raise _refusal(home_root, f"isn't this home's key: its SHA-256 isn't the one in {CHECKSUM}")
    return key


def record_checksum(home_root: Path) -> None:
    """Once, and only of a sound key."""
    if not (home_root / CHECKSUM).exists():
        with suppress(StoreError):
            write_text(home_root / CHECKSUM, hashlib.sha256(read(home_root)).hexdigest())
