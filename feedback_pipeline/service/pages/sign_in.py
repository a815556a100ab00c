"""Signing in and out, and choosing a language. A form that was posted after a sign-in ran out is posted again."""

from collections.abc import Iterable
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.datastructures import FormData
from fastapi.responses import RedirectResponse

from feedback_pipeline.errors import UserError
from feedback_pipeline.home.folder import open_home
from feedback_pipeline.presentation.translation import Language
from feedback_pipeline.service import reviewers
from feedback_pipeline.service.access import COOKIE, require_same_site
from feedback_pipeline.service.rendering import LANGUAGE_COOKIE, render
from feedback_pipeline.service.visit import Posted, own_path, read_form

router = APIRouter()

_OWN = "sign_in_"  # begins the names of this form's fields
_YEAR = 365 * 86_400


def _page(
    request: Request, status: int, target: str, held: Iterable[tuple[str, object]] = (), refusal: object = None
) -> Response:
    access = request.app.state.access
    needs_token = access.needs_token(open_home(request.app.state.root).decisions)
    values = {"needs_token": needs_token, "needs_name": not needs_token or "review" in access.tokens}
    held = [(name, value) for name, value in held if not name.startswith(_OWN)]
    return render(request, "sign_in.html", status, target=target, held=held, refusal=refusal, reviewer=None, **values)


async def ask(request: Request) -> Response:
    held = (await read_form(request)).multi_items() if request.method == "POST" else []
    response = _page(request, 401, f"{request.url.path}?{request.url.query}".rstrip("?"), held)
    if "text/html" not in request.headers.get("accept", ""):  # a browser would cover the page with its own dialog
        response.headers["WWW-Authenticate"] = 'Basic realm="Your name, and the review token", charset="UTF-8"'
    return response


@router.get("/sign-in")
def sign_in_page(request: Request, back: str = "/") -> Response:
    return _page(request, 200, own_path(back))


@router.post("/sign-in")
def sign_in(request: Request, fields: Annotated[FormData, Depends(read_form)]) -> Response:
    require_same_site(request)
    form, access, decisions = Posted(fields), request.app.state.access, open_home(request.app.state.root).decisions
    target, held = own_path(form[f"{_OWN}target"]), [pair for pair in fields.multi_items() if _OWN not in pair[0]]
    token = form[f"{_OWN}token"].strip() if access.needs_token(decisions) else ""
    try:
        if (name := access.name_for(request, decisions, form[f"{_OWN}name"], token)) is None:
            raise UserError("That token isn't valid, or has been revoked.")
    except (UserError, HTTPException) as error:
        return _page(request, 401, target, held, getattr(error, "detail", error))
    response = RedirectResponse(target, 307 if held else 303)
    is_tls = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    seconds = int(reviewers.SIGNED_IN_FOR.total_seconds())
    response.set_cookie(COOKIE, reviewers.sign_in(decisions, name, token), seconds, secure=is_tls, httponly=True)
    return response


@router.get("/language/{language}")
def choose_language(language: Language, back: str = "/") -> Response:
    response = RedirectResponse(own_path(back), 303)
    response.set_cookie(LANGUAGE_COOKIE, language, _YEAR, httponly=True)
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    require_same_site(request)
    if key := request.cookies.get(COOKIE):
        reviewers.sign_out(open_home(request.app.state.root).decisions, key)
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(COOKIE)
    return response
