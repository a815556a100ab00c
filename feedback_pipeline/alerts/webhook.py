"""Posting an alert in the form that its receiver takes, and reading from the answer whether it was taken."""

import base64
import hmac
import json
import os
import re
import time
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit

from feedback_pipeline.client.sources import open_url, status_of
from feedback_pipeline.settings import Monitor

SECRET_VARIABLE = "FEEDBACK_WEBHOOK_SECRET"
_TIMEOUT_SECONDS = 10
_MAX_CHARS = 3000  # Feishu and DingTalk take about 20 kB, and an alert that is never taken holds back the rest
_HOSTS = {
    "slack": ("hooks.slack.com", "hooks.slack-gov.com"),
    "feishu": ("open.feishu.cn", "open.larksuite.com"),
    "dingtalk": ("oapi.dingtalk.com", "oapi.dingtalk.io"),
}
_PATHS = {"feishu": "/open-apis/bot/v2/hook/", "dingtalk": "/robot/send"}  # as on a private deployment or a relay


def format_of(settings: Monitor) -> str:
    url = urlsplit(settings.webhook or "")
    by_host = (name for name, hosts in _HOSTS.items() if url.hostname in hosts)
    by_path = (name for name, path in _PATHS.items() if path in url.path)
    return settings.webhook_format or next(by_host, None) or next(by_path, "json")


def _signature(key: str, message: str) -> str:
    return base64.b64encode(hmac.digest(key.encode(), message.encode(), "sha256")).decode()


def request_for(url: str, form: str, alert: dict[str, Any], secret: str | None, now: int) -> tuple[str, dict[str, Any]]:
    """The URL and the body. Chat tools read <…> or @… as a mention or a link, and users' words are neither."""
    message = alert["message"][:_MAX_CHARS]
    if form == "feishu":
        signed = {"timestamp": str(now), "sign": _signature(f"{now}\n{secret}", "")} if secret else {}
        text = "feedback-pipeline: " + message.replace("<", "＜").replace(">", "＞")
        return url, signed | {"msg_type": "text", "content": {"text": text}}
    if form == "dingtalk":  # it mentions only those who are listed under `at`
        if secret:
            query = {"timestamp": 1000 * now, "sign": _signature(secret, f"{1000 * now}\n{secret}")}
            url += ("&" if "?" in url else "?") + urlencode(query)
        return url, {"msgtype": "text", "text": {"content": f"feedback-pipeline: {message}"}}
    text = message.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return url, {"text": text} if form == "slack" else alert | {"text": text}


def _refusal(answer: bytes, form: str) -> str | None:
    """Feishu and DingTalk answer 200 whatever happened, with a code that is 0 for success."""
    if re.search(rb"(?i)<(?:!doctype )?html", answer[:500]):
        return "its answer is a web page: check the address, and any sign-in proxy"
    said: Any = None
    with suppress(ValueError):
        said = json.loads(answer)
    said = said if isinstance(said, dict) else {}
    code = next((said[name] for name in ("errcode", "code", "StatusCode") if name in said), None)
    if code is None:
        return "its answer has no result code" if form in _PATHS else None
    # Other receivers use `code` for an HTTP status.
    if str(code) == "0" or (form not in _PATHS and not (str(code).isdigit() and int(code) >= 400)):
        return None
    return f"code {code}: {str(said.get('errmsg') or said.get('msg') or 'no reason given')[:200]}"


def post(settings: Monitor, alert: dict[str, Any]) -> str | None:
    """Why the alert wasn't taken, or None. That never quotes the URL, which is a secret."""
    assert settings.webhook
    form = format_of(settings)
    url, body = request_for(settings.webhook, form, alert, os.environ.get(SECRET_VARIABLE), int(time.time()))
    try:
        with open_url(url, None, json.dumps(body).encode(), _TIMEOUT_SECONDS) as response:
            return _refusal(response.read(10_000), form)
    except HTTPError as error:
        return status_of(error.code)
    except (OSError, HTTPException, ValueError) as error:
        return type(error).__name__
