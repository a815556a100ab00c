"""The key behind the pseudonyms. With any other, forgotten and excluded people would pass for strangers."""

import hashlib
import re
import secrets
from contextlib import suppress

from feedback_pipeline.errors import StoreError
from feedback_pipeline.storage.place import PRIVATE, Place

FILE = "raw/pseudonym.key"
CHECKSUM = "pseudonym.sha256"
"""It lies outside `raw/`, so that it tells when that folder has another home's key."""


def create(place: Place) -> None:
    place.write_text(place.root / FILE, secrets.token_hex(32), PRIVATE)


def _refusal(place: Place, fault: str) -> StoreError:
    return StoreError(
        f"{place.root / FILE} {fault}. Without that key, people who were forgotten can't be kept out, so no "
        "event is taken in. Nothing was lost. Restore the file from a backup. If there is none, ingest your files "
        "into a new home, and repeat each `forget` there."
    )


def read(place: Place) -> bytes:
    try:
        key = place.read(place.root / FILE)
    except OSError as error:
        raise StoreError(
            f"{place.root / FILE} can't be read: {error.strerror}. Run this as the home's owner."
        ) from None
    if key is None:
        raise _refusal(place, "is missing")
    if not key:
        raise _refusal(place, "is empty")
    if not re.fullmatch(rb"[0-9a-f]{64}", key):
        raise _refusal(place, "is damaged: it should be 64 hexadecimal digits, with no line end")
    checksum = place.read(place.root / CHECKSUM)
    if checksum is not None and checksum.strip() != hashlib.sha256(key).hexdigest().encode():
        raise _refusal(place, f"isn't this home's key: its SHA-256 isn't the one in {CHECKSUM}")
    return key


def record_checksum(place: Place) -> None:
    """Once, and only of a sound key."""
    if not (place.root / CHECKSUM).exists():
        with suppress(StoreError):
            place.write_text(place.root / CHECKSUM, hashlib.sha256(read(place)).hexdigest())
