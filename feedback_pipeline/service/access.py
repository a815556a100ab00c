"""Who may do what: tokens, a trusted proxy's word, and refusing what another site asks of a user's browser."""

import base64
import getpass
import hmac
import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

from feedback_pipeline.errors import UserError
from feedback_pipeline.events.importers import chatwoot
from feedback_pipeline.service import reviewers
from feedback_pipeline.sql.decisions import Decisions
from feedback_pipeline.sql.records import ReviewerToken

Role = Literal["write", "review"]

VARIABLES: dict[Role, str] = {"write": "FEEDBACK_WRITE_TOKEN", "review": "FEEDBACK_REVIEW_TOKEN"}
PROXY_HEADER, PROXY_ADDRESSES = "FEEDBACK_PROXY_HEADER", "FEEDBACK_PROXY_ADDRESSES"
COOKIE = "feedback_sign_in"
_MIN_TOKEN_CHARS = 16


@dataclass(frozen=True)
class Reviewer:
    name: str
    known_by: Literal["proxy", "sign_in", "header", "login"]
    """`login` is whoever runs a server that asks no one to sign in."""


@dataclass(frozen=True)
class Proxy:
    header: str
    networks: list[ipaddress.IPv4Network | ipaddress.IPv6Network]

    def name_in(self, request: Request) -> str | None:
        names = request.headers.getlist(self.header)
        with suppress(ValueError):
            peer = ipaddress.ip_address(request.client.host if request.client else "")
            peer = getattr(peer, "ipv4_mapped", None) or peer
            # Two values mean that the proxy passed on one of the caller's own.
            if len(names) == 1 and any(peer in network for network in self.networks):
                return names[0].encode("latin-1").decode(errors="replace").strip() or None
        return None


def _is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False


def _credentials(request: Request) -> tuple[str, str]:
    """The name and the token that a program sends, as Basic or as Bearer."""
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            name, _, token = base64.b64decode(value).decode().partition(":")
            return name.strip(), token
    return "", value.strip() if scheme.lower() == "bearer" else ""


def require_same_site(request: Request) -> None:
    """A browser says where a request comes from. A program says nothing, and has no one's cookies to abuse."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    is_other = origin is not None and origin.partition("://")[2] != request.headers.get("host")
    if request.method != "GET" and (site not in ("same-origin", "none") if site else is_other):
        raise HTTPException(403, "A page of another site can't post here.")


def _require_local_name(request: Request) -> None:
    """Another site can point its own name at 127.0.0.1, and would then be allowed to read."""
    with suppress(ValueError):
        if _is_loopback(urlsplit(f"//{request.headers.get('host', '')}").hostname):
            return
    raise HTTPException(403, "Without tokens, use localhost or 127.0.0.1 as the host.")


@dataclass(frozen=True)
class Access:
    tokens: Mapping[Role, str]
    proxy: Proxy | None = None
    is_exposed: bool = False
    """Whether other machines can reach the server."""
    chatwoot_secret: str = ""

    def _is_token(self, given: str, role: Role) -> bool:
        return role in self.tokens and hmac.compare_digest(given.encode(), self.tokens[role].encode())

    def require(self, request: Request, *roles: Role) -> None:
        """For the collector's routes. The token of any one of the roles is enough."""
        require_same_site(request)
        if any(self._is_token(_credentials(request)[1], role) for role in roles):
            return
        if self.is_exposed or all(role in self.tokens for role in roles):
            raise HTTPException(401, f"This needs the token in {VARIABLES[roles[0]]}.", {"WWW-Authenticate": "Bearer"})
        _require_local_name(request)

    def needs_token(self, decisions: Decisions) -> bool:
        """Revoking the last reviewer's token doesn't open the pages again."""
        return bool(self.is_exposed or self.proxy or "review" in self.tokens or decisions.read(ReviewerToken))

    def name_for(self, request: Request, decisions: Decisions, name: str, token: str) -> str | None:
        """Whom this token signs in. One of their own names them, and the shared one takes their word."""
        if not self.needs_token(decisions):
            _require_local_name(request)
        elif owner := reviewers.owner_of(decisions, token):
            return owner
        elif not self._is_token(token, "review"):
            return None
        if reviewers.tokens_of(decisions, name := reviewers.checked_name(name)):
            raise HTTPException(403, "That name belongs to a reviewer who was given a token of their own.")
        return name

    def reviewer(self, request: Request, decisions: Decisions) -> Reviewer | None:
        """None if they have yet to sign in."""
        require_same_site(request)
        if self.proxy and (vouched := self.proxy.name_in(request)):
            return Reviewer(reviewers.checked_name(vouched), "proxy")
        if is_open := not self.needs_token(decisions):
            _require_local_name(request)
        key, shared = request.cookies.get(COOKIE), "" if is_open else self.tokens.get("review")
        if key and (signed_in := reviewers.signed_in(decisions, key, shared)):
            return Reviewer(signed_in, "sign_in")
        name, token = _credentials(request)
        if is_open and not name:
            return Reviewer(getpass.getuser(), "login")
        known = self.name_for(request, decisions, name[: reviewers.MAX_NAME_CHARS] or "reviewer", token)
        return Reviewer(known, "header") if known else None


def _proxy(environment: Mapping[str, str]) -> Proxy | None:
    header, addresses = (environment.get(name, "").strip() for name in (PROXY_HEADER, PROXY_ADDRESSES))
    if bool(header) != bool(addresses):
        raise UserError(f"Set both {PROXY_HEADER} and {PROXY_ADDRESSES}, which are the proxy's own, or neither.")
    try:
        networks = [ipaddress.ip_network(address, strict=False) for address in addresses.replace(",", " ").split()]
    except ValueError as error:
        raise UserError(f"{PROXY_ADDRESSES} takes addresses or networks, such as 10.0.0.0/24: {error}.") from None
    return Proxy(header, networks) if header else None


def access_for(host: str, environment: Mapping[str, str], has_reviewers: bool = False) -> Access:
    tokens = {role: token for role, name in VARIABLES.items() if (token := environment.get(name, "").strip())}
    secret = environment.get(chatwoot.SECRET_VARIABLE, "").strip()
    access = Access(tokens, _proxy(environment), is_exposed=not _is_loopback(host), chatwoot_secret=secret)
    write, review = VARIABLES.values()
    if access.is_exposed and not ("write" in tokens and ("review" in tokens or access.proxy or has_reviewers)):
        raise UserError(
            f"{host} can be reached by others. Set {write} to a secret token for your assistant. For reviewers, "
            f"run `feedback-pipeline reviewers add NAME`, or set {review} to another token that they share."
        )
    if len(set(tokens.values())) < len(tokens) or any(len(token) < _MIN_TOKEN_CHARS for token in tokens.values()):
        raise UserError(f"{write} and {review} must differ, and have at least {_MIN_TOKEN_CHARS} characters each.")
    return access
