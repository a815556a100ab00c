"""Reviewers' own tokens, and who is signed in. Only hashes of tokens and of browsers' keys are stored."""

import hashlib
import hmac
import secrets
from datetime import UTC, datetime, timedelta

from feedback_pipeline.errors import UserError
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.sql.records import ReviewerToken, SignIn, now

SIGNED_IN_FOR = timedelta(days=14)
MAX_NAME_CHARS = 100
_NOT_PEOPLE = ("gate", "evidence")  # what the logs call the pipeline's own steps


def _hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _proof(key: str, token_hash: str) -> str:
    return hmac.digest(key.encode(), token_hash.encode(), "sha256").hex()


def checked_name(name: str) -> str:
    name = " ".join(name.split())
    if not 0 < len(name) <= MAX_NAME_CHARS or not name.isprintable():
        raise UserError(f"A reviewer's name needs from 1 to {MAX_NAME_CHARS} printable characters.")
    if name.casefold() in _NOT_PEOPLE or name.startswith("llm:"):
        raise UserError("The logs use that name for the pipeline itself. Choose another.")
    return name


def tokens_of(decisions: Decisions, name: str) -> list[ReviewerToken]:
    """Revoked ones too."""
    return [token for token in decisions.read(ReviewerToken) if token.name.casefold() == name.casefold()]


def add(decisions: Decisions, name: str, person: str) -> str:
    """The token, which can't be read again."""
    name, token = checked_name(name), f"fpr_{secrets.token_urlsafe(24)}"
    with decisions.lock:
        if any(not stored.revoked_at for stored in tokens_of(decisions, name)):
            raise UserError(f"{name} has a token. To replace it, revoke it first.")
        decisions.save(ReviewerToken(_hashed(token), name, person))
    return token


def revoke(decisions: Decisions, name: str, person: str) -> None:
    with decisions.lock:
        if not (valid := [stored for stored in tokens_of(decisions, checked_name(name)) if not stored.revoked_at]):
            raise UserError(f"{name} has no token to revoke. `feedback-pipeline reviewers list` has the names.")
        for token in valid:
            token.revoked_by, token.revoked_at = person, now()
        decisions.save(*valid)


def owner_of(decisions: Decisions, token: str) -> str | None:
    found = decisions.read(ReviewerToken, token_hash=_hashed(token), revoked_at=None)
    return found[0].name if found else None


def sign_in(decisions: Decisions, name: str, token: str) -> str:
    """The key for the browser's cookie."""
    key, expiry = secrets.token_urlsafe(32), datetime.now(UTC) + SIGNED_IN_FOR
    with decisions.lock:
        decisions.delete(SignIn, [old.key_hash for old in decisions.read(SignIn) if old.expires_at < now()])
        decisions.save(SignIn(_hashed(key), name, _proof(key, _hashed(token)), expiry.isoformat()))
    return key


def signed_in(decisions: Decisions, key: str, shared_token: str | None) -> str | None:
    """Whose key it is, while the token that they signed in with holds."""
    for entry in decisions.read(SignIn, key_hash=_hashed(key)):
        personal = tokens_of(decisions, entry.name)
        valid = [token.token_hash for token in personal if not token.revoked_at]
        valid += [_hashed(shared_token)] if shared_token is not None and not personal else []
        if entry.expires_at > now() and any(hmac.compare_digest(entry.proof, _proof(key, one)) for one in valid):
            return entry.name
    return None


def sign_out(decisions: Decisions, key: str) -> None:
    with decisions.lock:
        decisions.delete(SignIn, [_hashed(key)])
