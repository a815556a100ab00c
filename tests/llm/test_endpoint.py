import json
import threading

import pytest
from support import settings_of

from feedback_pipeline.errors import UserError
from feedback_pipeline.llm.endpoint import Endpoint
from feedback_pipeline.llm.model import CachedModel, require_some
from feedback_pipeline.settings import Llm

HELLO = [{"role": "system", "content": "Base."}, {"role": "user", "content": "Hello"}]
SCHEMA = {"type": "object", "properties": {"verdict": {"type": "string"}}}


def asking(text):
    return [{"role": "user", "content": text}]


@pytest.fixture
def model(endpoint, tmp_path):
    def make(schema=None, **settings):
        return CachedModel(Endpoint(Llm(**endpoint.settings | settings), schema), tmp_path / "cache", 50)

    return make


def test_a_reasoning_model_takes_the_default_options_and_gets_the_tokens_that_it_needs(endpoint, model):
    endpoint.refuse = lambda request: {"max_tokens", "temperature", "response_format"} & set(request) and "Unsupported."
    endpoint.answer = lambda _: "<think>Hm.\n</think>\nHi."
    endpoint.finish = lambda request: "stop" if request["max_completion_tokens"] > 1000 else "length"
    assert [answer.text for answer in model(SCHEMA, concurrency=1).ask([HELLO, asking("Bye")])] == ["Hi.", "Hi."]
    assert len(endpoint.requests) == 3  # the second conversation needed one call


@pytest.mark.parametrize("response_format", ["json_schema", "json_object", None])
def test_options_are_settings_and_the_schema_is_always_told_in_words(endpoint, model, response_format):
    endpoint.answer = lambda _: "{}"
    model(SCHEMA, response_format=response_format, temperature=0, max_tokens_option="max_tokens").ask([HELLO])
    [request] = endpoint.requests
    system, user = request["messages"]
    assert (system["content"].startswith("Base."), "verdict" in system["content"], user) == (True, True, HELLO[1])
    assert (request["max_tokens"], request["temperature"]) == (50, 0)
    assert request.get("response_format", {}).get("type") == response_format


@pytest.mark.parametrize(
    ("said", "finish"), [("You can ret", "length"), (None, "stop"), ("<think>So", "stop"), ("No", "content_filter")]
)
def test_an_answer_that_is_not_whole_is_empty_and_is_not_kept(endpoint, model, said, finish):
    endpoint.answer, endpoint.finish = lambda _: said, lambda _: finish
    [answer] = model().ask([HELLO])
    assert (answer.text, bool(answer.problem), len(model().unanswered([HELLO]))) == ("", True, 1)


def test_content_may_come_as_a_list_of_parts(endpoint, model):
    endpoint.answer = lambda _: [{"type": "thinking", "thinking": [{"text": "Hm."}]}, {"type": "text", "text": "Hi."}]
    assert model().ask([HELLO])[0].text == "Hi."


def test_refused_prompts_stop_no_others_and_change_no_option(endpoint, model):
    endpoint.refuse = lambda request: "bad" in request["messages"][-1]["content"] and "content_filter: temperature"
    endpoint.answer = lambda _: "Fine."
    asked = [asking(text) for text in ("bad 1", "bad 2", "bad 3", "bad 4", "good")]
    answers = model(concurrency=1, temperature=0).ask(asked)
    assert [answer.text for answer in answers] == ["", "", "", "", "Fine."]
    assert [request["temperature"] for request in endpoint.requests] == [0] * 5
    with pytest.raises(UserError, match=r"status 400.*llm\.max_tokens_option") as error:
        require_some(answers[:4], "m")
    assert "content_filter" not in str(error.value)


def test_work_that_a_server_cuts_short_goes_on_where_it_stopped(endpoint, model):
    asked = [asking(str(number)) for number in range(100)]
    endpoint.answer = lambda turns: "Yes." if int(turns[0]["content"]) < 10 else 503
    with pytest.raises(UserError, match="status 503"):
        model(concurrency=1, retries=0).ask(asked)
    assert len(endpoint.asked) < 100
    endpoint.answer = lambda _: "Now."
    assert [answer.text for answer in model().ask(asked)] == ["Yes."] * 10 + ["Now."] * 90


def test_a_few_calls_that_always_break_stop_no_others_on_any_run(endpoint, model):
    endpoint.answer = lambda turns: 500 if int(turns[0]["content"]) % 30 == 0 else "Yes."
    for _ in range(2):
        answers = model(retries=0).ask([asking(str(number)) for number in range(90)])
        assert [number for number, answer in enumerate(answers) if answer.has_failed] == [0, 30, 60]


def test_one_endless_answer_gets_no_later_call_refused_for_its_limit(endpoint, model):
    endpoint.refuse = lambda request: request["max_completion_tokens"] > 4000 and "Too many."
    endpoint.answer = lambda turns: turns[0]["content"]
    endpoint.finish = lambda request: "length" if request["messages"][0]["content"] == "loop" else "stop"
    looped, after = model(concurrency=1).ask([asking("loop"), asking("Fine.")])
    assert ("cut off" in looped.problem, after.text) == (True, "Fine.")


def test_calls_are_concurrent_and_a_repeated_one_is_made_once(endpoint, model):
    together = threading.Barrier(3, timeout=20)
    endpoint.answer = lambda _: str(together.wait())
    answers = model(concurrency=3).ask([asking(text) for text in "abca"])
    assert (sorted(answer.text for answer in answers[:3]), len(endpoint.asked)) == (["0", "1", "2"], 3)


def test_tool_calls_go_as_the_api_wants_them(endpoint, model):
    endpoint.answer = lambda _: "Found."
    call = {"type": "function", "function": {"name": "track", "arguments": {"parcel": 42}}}
    model().ask(
        [[*HELLO, {"role": "assistant", "content": "", "tool_calls": [call]}, {"role": "tool", "content": "Here"}]]
    )
    *_, called, result = endpoint.asked[0]
    assert json.loads(called["tool_calls"][0]["function"]["arguments"]) == {"parcel": 42}
    assert result["tool_call_id"] == called["tool_calls"][0]["id"]


def test_one_section_serves_every_use_and_its_key_goes_to_no_other_server():
    llm = {"url": "http://127.0.0.1:1/v1", "model": "big", "key_variable": "KEY", "concurrency": 9}
    elsewhere = {"url": "http://127.0.0.1:2/v1", "model": "own"}
    settings = settings_of(llm=llm, judge={"model": "small", "concurrency": 4}, rules={"assistant": elsewhere})
    assert settings.judge_llm == Llm(**llm | {"model": "small", "concurrency": 4})
    assert settings.rules.drafter.over(settings.llm) == Llm(**llm)
    assert settings.rules.assistant.over(settings.llm) == Llm(**elsewhere)
    assert settings_of(llm=llm, judge={"max_calls": 0}).judge_llm is None
    with pytest.raises(UserError, match="a judge needs a url"):
        settings_of(judge={"model": "small"})
