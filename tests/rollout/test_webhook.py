import json
from urllib.parse import parse_qs, urlsplit

import providers
import pytest
from support import with_settings

from feedback_pipeline.alerts import webhook
from feedback_pipeline.errors import UserError
from feedback_pipeline.home.assembly import alerts_of
from feedback_pipeline.llm.endpoint import Endpoint
from feedback_pipeline.settings import Llm, Monitor

SAID = 'Rolled back & <at user_id="all">'


@pytest.mark.parametrize(
    ("url", "form"),
    [
        ("https://hooks.slack.com/services/T/B/x", "slack"),
        ("https://open.larksuite.com/open-apis/bot/v2/hook/x", "feishu"),
        ("https://oapi.dingtalk.com/robot/send?access_token=x", "dingtalk"),
        ("https://example.com/hooks.slack.com", "json"),
    ],
)
def test_the_url_says_which_form(url, form):
    assert webhook.format_of(Monitor(webhook=url)) == form


@pytest.mark.parametrize(
    ("path", "form", "refusal", "success", "body"),
    [
        ("/", "slack", (400, "no_text"), "ok", {"text": 'Rolled back &amp; &lt;at user_id="all"&gt;'}),
        (
            "/open-apis/bot/v2/hook/secret",
            None,
            (200, '{"code": 19024, "msg": "Key Words Not Found"}'),
            '{"code": 0, "msg": "success"}',
            {"msg_type": "text", "content": {"text": 'feedback-pipeline: Rolled back & ＜at user_id="all"＞'}},
        ),
        (
            "/robot/send?access_token=secret",
            None,
            (200, '{"errcode": 310000, "errmsg": "keywords not in content"}'),
            '{"errcode": 0, "errmsg": "ok"}',
            {"msgtype": "text", "text": {"content": f"feedback-pipeline: {SAID}"}},
        ),
        ("/", None, (200, '{"errcode": 40035}'), '{"code": 200}', None),
    ],
)
def test_an_alert_is_sent_until_its_receiver_says_that_it_took_it(home, capsys, path, form, refusal, success, body):
    answers, received = [refusal, (200, success)], []

    def answer(_, posted):
        received.append(posted)
        status, text = answers.pop(0)
        return status, "application/json", text

    with providers.serving(answer) as url:
        alerts = alerts_of(with_settings(home, monitor={"webhook": url + path, "webhook_format": form}))
        alerts.announce("rollback", "v1", SAID)
        waiting = [(alerts.deliver(), len(alerts.undelivered()))[1] for _ in range(3)]
    assert (waiting, len(received)) == ([1, 0, 0], 2)
    assert received[1] == body or (body is None and received[1]["kind"] == "rollback")
    printed = "".join(capsys.readouterr())
    assert "didn't take an alert" in printed
    assert "secret" not in printed


@pytest.mark.parametrize("form", ["slack", "json"])
@pytest.mark.parametrize(("status", "said"), [(302, "HTTP 302, a redirect"), (200, "a web page")])
def test_a_redirect_or_a_page_has_not_taken_an_alert(home, capsys, form, status, said):
    with providers.sign_in_proxy(status) as url:
        alerts = alerts_of(with_settings(home, monitor={"webhook": url, "webhook_format": form}))
        alerts.announce("rollback", "v1", SAID)
        alerts.deliver()
    assert len(alerts.undelivered()) == 1
    assert said in "".join(capsys.readouterr())


def test_a_language_model_behind_a_sign_in_page_is_said_to_be():
    with providers.sign_in_proxy(302) as url, pytest.raises(UserError, match="sign-in proxy"):
        list(Endpoint(Llm(url=url, model="m")).answer([[{"role": "user", "content": "Hi"}]] * 3, 10))


def test_signatures():
    """The expected values are OpenSSL's, of each service's string to sign."""
    alert = {"message": "Hi"}
    _, body = webhook.request_for("https://example.com/", "feishu", alert, "demo", 100)
    assert (body["timestamp"], body["sign"]) == ("100", "jquNHnVOwmDRfw+vqTIrY5dooJAgi5EcRtLsQE4wfXg=")
    url, body = webhook.request_for("https://example.com/?access_token=t", "dingtalk", alert, "demo", 100)
    assert parse_qs(urlsplit(url).query) == {
        "access_token": ["t"],
        "timestamp": ["100000"],
        "sign": ["E630T7hSCE9OkfMyFShhl6y7ipBq9XKXb1ji7Gkm/5Y="],
    }
    assert "demo" not in json.dumps(body)
