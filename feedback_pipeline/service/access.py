"""Who may do what: tokens, and refusing what another site asks of a user's browser."""

import base64
import hmac
import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

from feedback_pipeline.errors import UserError

Role = Literal["write", "review"]

VARIABLES: dict[Role, str] = {"write": "FEEDBACK_WRITE_TOKEN", "review": "FEEDBACK_REVIEW_TOKEN"}
_MIN_TOKEN_CHARS = 16


def _is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False


def credentials(request: Request) -> tuple[str, str]:
    """The name and the token. A browser sends them as Basic, and a program sends a Bearer token."""
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            name, _, token = base64.b64decode(value).decode().partition(":")
            return name, token
    return "", value.strip() if scheme.lower() == "bearer" else ""


def _is_cross_site(request: Request) -> bool:
    """A browser says where a request comes from. A program says nothing, and has no one's cookies to abuse."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


@dataclass(frozen=True)
class Access:
    tokens: Mapping[Role, str]

    def require(self, request: Request, *roles: Role) -> None:
        """Any one of the roles is enough."""
        if request.method != "GET" and _is_cross_site(request):
            raise HTTPException(403, "A page of another site can't post here.")
        if all(role in self.tokens for role in roles):
            given = credentials(request)[1].encode()
            if not any(hmac.compare_digest(given, self.tokens[role].encode()) for role in roles):
                scheme = (
                    'Basic realm="Your name, and the review token", charset="UTF-8"'
                    if roles == ("review",)
                    else "Bearer"
                )
                raise HTTPException(
                    401, f"This needs the token in {VARIABLES[roles[0]]}.", {"WWW-Authenticate": scheme}
                )
            return
        with suppress(ValueError):
            # Another site can point its own name at 127.0.0.1, and would then be allowed to read.
            if _is_loopback(urlsplit(f"//{request.headers.get('host', '')}").hostname):
                return
        raise HTTPException(403, "Without tokens, use localhost or 127.0.0.1 as the host.")


def access_for(host: str, environment: Mapping[str, str]) -> Access:
    tokens = {role: token for role, name in VARIABLES.items() if (token := environment.get(name, "").strip())}
    names = " and ".join(VARIABLES.values())
    if not _is_loopback(host) and len(tokens) < len(VARIABLES):
        raise UserError(f"{host} can be reached by others. Set {names} to two different secret tokens.")
    if len(set(tokens.values())) < len(tokens) or any(len(token) < _MIN_TOKEN_CHARS for token in tokens.values()):
        raise UserError(f"{names} must differ, and have at least {_MIN_TOKEN_CHARS} characters each.")
    return Access(tokens)
