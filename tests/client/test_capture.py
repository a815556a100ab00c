import asyncio
import json
from dataclasses import dataclass

import pytest
from servers import collector
from support import stored

from feedback_pipeline.client import validators
from feedback_pipeline.events import buffer


async def joined(stream):
    return "".join([piece async for piece in stream])


@pytest.mark.parametrize("kind", ["plain", "async", "stream", "async stream"])
def test_each_kind_of_call_is_captured_with_its_arm_and_rules(offline, kind):
    client, spooled, _ = offline

    def plain(request, user_id):
        return "你好" if "Be brief." in client.inject(request, "Base.") else "A long reply."

    async def awaited(request, user_id):
        return plain(request, user_id)

    def stream(request, user_id):
        yield from plain(request, user_id)

    async def async_stream(request, user_id):
        for piece in plain(request, user_id):
            yield piece

    function, finish = {
        "plain": (plain, str),
        "async": (awaited, asyncio.run),
        "stream": (stream, "".join),
        "async stream": (async_stream, lambda pieces: asyncio.run(joined(pieces))),
    }[kind]
    assert finish(client.capture(function)("Hi", user_id="u")) == "你好"
    [event] = spooled()
    assert [event[name] for name in ("original", "user_id", "arm", "rule_ids")] == ["你好", "u", "candidate", ["r1"]]
    assert [turn["content"] for turn in event["context"]] == ["Base.", "Hi"]


def test_the_assistants_own_errors_pass_and_the_clients_do_not(offline):
    client, spooled, _ = offline
    with pytest.raises(ZeroDivisionError):
        client.capture(lambda request: 1 / 0)("Hi")
    odd = object()
    assert client.capture(validators=[lambda reply: 1 / 0])(lambda request: odd)("Hi") is odd
    assert [event["feedback_type"] for event in spooled()] == ["failed", "shown"]


def test_only_the_calls_own_error_fails_it(offline):
    client, spooled, _ = offline

    @dataclass(frozen=True)
    class Refused(Exception):
        code: int

    def broken(request):
        yield "Half"
        raise error

    async def slow(request):
        await asyncio.sleep(60)

    error = Refused(7)
    with pytest.raises(Refused) as raised:
        list(client.capture(broken)("raises"))
    assert raised.value is error
    with pytest.raises(KeyError), client.capture(broken)("its reader raises") as pieces:
        raise KeyError(next(pieces))
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(client.capture(slow)("cancelled"), 0.01))
    client.capture(lambda request: "")("empty")
    list(client.capture(lambda request: iter(()))("empty stream"))
    client.capture(lambda request: {"error": "none"})("structured")
    assert [(event["context"], event["feedback_type"], event.get("original")) for event in spooled()] == [
        ("raises", "failed", None),
        ("its reader raises", "shown", "Half"),
        ("empty", "shown", ""),
        ("empty stream", "shown", ""),
        ("structured", "shown", '{"error": "none"}'),
    ]


@pytest.mark.parametrize(
    ("check", "good", "bad"),
    [
        (validators.required_fields("a.b"), '{"a": {"b": 0}}', '{"a": {}}'),
        (validators.date_format("d"), '{"d": "2026-01-05"}', '{"d": "2026-1-5"}'),
        (validators.number_range(low=1, high=5), "5", "nan"),
        (validators.json_schema({"type": "array"}), "[]", "{}"),
        (str.isascii, "yes", "是"),
    ],
)
def test_a_failed_check_becomes_feedback_on_its_reply(offline, check, good, bad):
    client, spooled, _ = offline
    echo = client.capture(validators=[check])(lambda request: request)
    echo(good)
    reply = echo(bad)
    findings = [(e["message_id"], e["tags"]) for e in spooled() if e.get("source") == "auto_validator"]
    assert findings == [(reply.message_id, [check.__name__])]


def test_spooled_events_arrive_once_the_collector_is_up_and_a_bad_one_holds_none_back(offline, home, tmp_path):
    client, spooled, port = offline
    reply = client.capture(lambda request: "30天")("多久？")
    client.feedback(reply.message_id, rating=99)
    client.feedback(reply.message_id, edited="14天")
    assert len(spooled()) == 3
    with collector(home, port):
        assert client.flush()
    buffer.drain(home.events)
    assert stored(home).sort("timestamp").select("original", "edited").rows() == [("30天", None), (None, "14天")]
    assert [file.parent.name for file in (tmp_path / "spool").rglob("*.jsonl")] == ["refused"]


def test_a_completions_model_and_usage_are_captured_from_a_stream_too(offline):
    client, spooled, _ = offline
    last = {"model": "m-1", "choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2, "cost": 0.01}}
    said = {"choices": [{"delta": {"content": "Hi"}}], "usage": None}
    client.capture(lambda request: last | {"choices": said["choices"]})("Hello")
    list(client.capture(lambda request: iter([said, last]))("Hello"))
    client.capture(lambda model, text: "Hi")("m", "Hello")
    names = ("context", "model", "input_tokens", "output_tokens", "cost")
    found = [tuple(map(event.get, names)) for event in spooled()]
    assert found == [("Hello", "m-1", 9, 2, 0.01)] * 2 + [("Hello", "m", None, None, None)]


def test_an_id_never_belongs_to_another_reply(offline):
    client, spooled, _ = offline

    class Completion:
        role = "assistant"

        def __init__(self, text):
            self.content = text

    async def awaited(request):
        return Completion(request)

    async def serve():
        client.capture(Completion)("first")
        assert client.last_id
        results = [await asyncio.to_thread(client.capture(Completion), "in a thread")]
        assert client.last_id is None
        client.capture(Completion)("second")
        results.append(await asyncio.wait_for(asyncio.create_task(client.capture(awaited)("in a task")), 5))
        assert client.last_id is None
        await asyncio.to_thread(client.capture(lambda request: vars(Completion(request))), "a dict", message_id="own")
        return results

    results = asyncio.run(serve())
    asked = {event["message_id"]: event["context"] for event in spooled()}
    assert [asked[own] for own in (*map(client.id_of, results), "own")] == ["in a thread", "in a task", "a dict"]


def test_a_releases_model_and_system_prompt_serve_its_arm_alone(offline, tmp_path, caplog):
    client, spooled, _ = offline
    file = client.releases.current()
    candidate = file.test.candidate.model_copy(update={"model": "m-2", "system_prompt": "New."})
    file = file.model_copy(update={"test": file.test.model_copy(update={"candidate": candidate})})
    (tmp_path / "a.json").write_text(file.model_dump_json())
    assert json.loads((tmp_path / "a.json").read_text())["test"]["candidate"]["model"] == "m-2"
    answer = client.capture(lambda request, base: f"{client.model('m-1')} {client.inject(request, base)}")
    assert answer("Hi", "Old.") == "m-1 Old."
    assert answer("Hi", "Old.", user_id="u").startswith("m-2 New.\n\nFollow")
    assert answer("Hi", "New. Passages.", user_id="u").startswith("m-2 New. Passages.\n\nFollow")
    assert [event["context"][0]["content"] for event in spooled()] == ["Old.", "New.", "New. Passages."]
    assert "never asked" not in caplog.text
    client.capture(lambda request: "Hello.")("Hi", user_id="u")
    assert "names a model, and a call never asked" in caplog.text
    assert "for want of a user_id" in caplog.text
    assert "outside a captured call" not in caplog.text
    assert client.model("m-1") == "m-1"
    assert "outside a captured call" in caplog.text
