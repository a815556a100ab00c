"""The `openai` and `anthropic` packages, captured as they are, against a server on loopback."""

import asyncio
import json
from contextlib import contextmanager
from operator import attrgetter
from zoneinfo import ZoneInfo

import anthropic
import openai
import providers
import pytest

from feedback_pipeline.contract.tools import Call, calls_of
from feedback_pipeline.events.normalise import normalise

SYSTEM, USER = {"role": "system", "content": "Be kind."}, {"role": "user", "content": "How long?"}
APIS = {
    "chat.completions": (openai.OpenAI, openai.AsyncOpenAI, {"messages": [SYSTEM, USER]}),
    "responses": (openai.OpenAI, openai.AsyncOpenAI, {"instructions": "Be kind.", "input": "How long?"}),
    "messages": (
        anthropic.Anthropic,
        anthropic.AsyncAnthropic,
        {"system": "Be kind.", "messages": [USER], "max_tokens": 50},
    ),
}
FINAL = {"chat.completions": "completion", "responses": "response", "messages": "message"}


@pytest.fixture(scope="module")
def url():
    with providers.provider() as address:
        yield address


def logged(spooled):
    """As the collector would store them."""
    return [normalise(event, ZoneInfo("UTC")) for event in spooled()]


def every_way(client, api, asked, final):
    """Yields what each call returned."""
    create, stream = client.capture(api.create), client.capture(api.stream)
    yield create(**asked)
    with create(**asked, stream=True) as pieces:
        assert list(pieces)
        assert pieces.response.status_code == 200
    yield pieces
    with stream(**asked) as events:
        assert list(events)
    yield events
    with (manager := stream(**asked)) as events:
        assert getattr(events, final)().model == "m-1"
    yield manager


async def every_async_way(client, sdk, name, asked, final):
    async with sdk:
        create, stream = (client.capture(attrgetter(f"{name}.{how}")(sdk)) for how in ("create", "stream"))
        results = [await asyncio.wait_for(create(**asked), 10)]
        async with await create(**asked, stream=True) as pieces:
            assert [piece async for piece in pieces]
        async with stream(**asked) as events:
            assert [event async for event in events]
        async with (manager := stream(**asked)) as unread:
            assert (await getattr(unread, final)()).model == "m-1"
    return [*results, pieces, events, manager]


@pytest.mark.parametrize("name", APIS)
def test_text_tool_calls_and_refusals_are_logged_alike_however_they_are_asked_for(offline, url, name):
    (client, spooled, _), (plain, awaited, request) = offline, APIS[name]
    results, kinds, final = [], ("text", "tool", "refusal"), f"get_final_{FINAL[name]}"
    for says in kinds:
        asked = request | {"model": says, "user_id": "u"}
        with plain(base_url=url, api_key="none") as sdk:
            results += every_way(client, attrgetter(name)(sdk), asked, final)
        results += asyncio.run(every_async_way(client, awaited(base_url=url, api_key="none"), name, asked, final))
    events = logged(spooled)
    assert [event["message_id"] for event in events] == list(map(client.id_of, results))
    for event, says in zip(events, (says for says in kinds for _ in range(8)), strict=True):
        said = event.get("original") or "", calls_of(event.get("original_tool_calls"))
        assert said == (("", [Call("find", {"order": "A1"})]) if says == "tool" else (providers.TEXT, []))
        assert json.loads(event["context"]) == [SYSTEM, USER]
        assert [event[own] for own in ("arm", "model", "input_tokens", "output_tokens")] == ["candidate", "m-1", 9, 2]


def test_a_reader_who_stops_early_is_logged_with_what_they_saw_and_frees_the_connection(offline, url):
    client, spooled, _ = offline
    with anthropic.Anthropic(base_url=url, api_key="none") as sdk:
        with client.capture(sdk.messages.stream)(model="text", **APIS["messages"][2]) as stream:
            first = next(stream.text_stream)
        assert stream.response.is_closed
        with client.capture(sdk.messages.create)(model="text", stream=True, **APIS["messages"][2]) as unread:
            pass
        assert unread.response.is_closed
    assert [event["original"] for event in logged(spooled)] == [first] == [providers.PIECES[0]]


def test_the_responses_apis_own_tools_and_items_cost_no_event(offline, url):
    client, spooled, _ = offline
    with openai.OpenAI(base_url=url, api_key="none") as sdk:
        create = client.capture(sdk.responses.create)
        called = create(model="tool", input=[USER], tools=[{"type": "web_search"}])
        result = {"type": "function_call_output", "call_id": "t1", "output": "Shipped."}
        create(model="text", input=[USER, {"type": "reasoning", "id": "r", "summary": []}, *called.output, result])
    first, second = logged(spooled)
    assert json.loads(first["tools"])[0]["name"] == "web_search"
    assert [turn["role"] for turn in json.loads(second["context"])] == ["user", "assistant", "tool"]


def test_anthropics_tool_calls_and_results_are_logged_as_turns(offline, url):
    client, spooled, _ = offline
    with anthropic.Anthropic(base_url=url, api_key="none") as sdk:
        called = {"role": "assistant", "content": sdk.messages.create(model="tool", **APIS["messages"][2]).content}
        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": "Shipped."}]}
        client.capture(sdk.messages.create)(model="text", max_tokens=50, messages=(USER, called, result))
    _, call, output = json.loads(logged(spooled)[0]["context"])
    assert calls_of(json.dumps(call["tool_calls"])) == [Call("find", {"order": "A1"})]
    assert output == {"role": "tool", "tool_call_id": "t1", "content": "Shipped."}


@pytest.mark.parametrize("says", ["broken", "busy"])
@pytest.mark.parametrize("name", APIS)
def test_a_call_that_broke_is_logged_once_as_failed(offline, url, name, says):
    (client, spooled, _), (plain, awaited, request) = offline, APIS[name]
    asked, options = request | {"model": says, "user_id": "u"}, {"base_url": url, "api_key": "none", "max_retries": 0}
    capture, raised = client.capture(validators=[lambda reply: False]), []

    @contextmanager
    def noting():
        try:
            yield
        except (openai.APIError, anthropic.APIError) as error:
            raised.append(error)

    async def ask():
        async with awaited(**options) as sdk:
            api = attrgetter(name)(sdk)
            with noting():
                await capture(api.create)(**asked)
            with noting():
                [piece async for piece in await capture(api.create)(**asked, stream=True)]
            with noting():
                async with capture(api.stream)(**asked) as events:
                    await events.until_done()

    with plain(**options) as sdk:
        api = attrgetter(name)(sdk)
        with noting():
            capture(api.create)(**asked)
        with noting():
            list(capture(api.create)(**asked, stream=True))
        with noting(), capture(api.stream)(**asked) as events:
            events.until_done()
    asyncio.run(ask())
    events = logged(spooled)
    assert len(raised) == (6 if says == "busy" else 0 if name == "responses" else 4)
    assert [(e["feedback_type"], e["arm"], e["user_id"], e.get("original")) for e in events] == [
        ("failed", "candidate", "u", None)
    ] * 6
    assert all(json.loads(event["context"]) == [SYSTEM, USER] for event in events)


@pytest.fixture
def sdk(url):
    with openai.OpenAI(base_url=url, api_key="none") as own:
        yield own


@pytest.mark.parametrize(("says", "kind", "text"), [("text", "shown", providers.TEXT), ("broken", "failed", None)])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_background_response_is_logged_once_it_is_retrieved_finished(offline, sdk, says, kind, text, is_streamed):
    client, spooled, _ = offline
    create, retrieve = client.capture(sdk.responses.create), client.capture(sdk.responses.retrieve)
    first = create(model=says, background=True, stream=is_streamed, user_id="u", **APIS["responses"][2])
    name = next(first).response.id if is_streamed else first.id
    if is_streamed:
        first.close()
    assert (retrieve(name).status, client.flush()) == ("in_progress", True)  # with no collector, so nothing is logged
    results = [first, retrieve(name), retrieve(name)]
    [event] = logged(spooled)
    assert (event["feedback_type"], event.get("original"), event["arm"]) == (kind, text, "candidate")
    assert json.loads(event["context"]) == [SYSTEM, USER]
    assert {*map(client.id_of, results), client.last_id} == {event["message_id"]}


def test_a_response_that_another_process_asked_for_has_no_context(offline, sdk):
    client, spooled, _ = offline
    poll = client.capture(lambda job: sdk.responses.retrieve(job))
    name = sdk.responses.create(model="text", input="Hi", background=True).id
    assert [poll(name).status for _ in range(3)] == ["in_progress", "completed", "completed"]
    assert [(event["original"], event.get("context")) for event in logged(spooled)] == [(providers.TEXT, None)]


def contexts(spooled):
    turns = (json.loads(event.get("context", "[]")) for event in logged(spooled))
    return [[turn.get("content") or turn["tool_calls"][0]["id"] for turn in own] for own in turns]


def test_earlier_turns_are_rebuilt_without_their_instructions(offline, sdk):
    client, spooled, _ = offline
    create = client.capture(sdk.responses.create)
    first = create(model="tool", instructions="Old.", input="One")
    result = {"type": "function_call_output", "call_id": "t1", "output": "Shipped."}
    *_, last = create(model="text", input=[result], previous_response_id=first.id, stream=True)
    create(model="text", instructions="New.", input="Two", previous_response_id=last.response.id)
    client.capture(lambda request: sdk.responses.create(model="text", input=request, previous_response_id=first.id))(
        "B"
    )
    assert contexts(spooled) == [
        ["Old.", "One"],
        ["One", "t1", "Shipped."],
        ["New.", "One", "t1", "Shipped.", providers.TEXT, "Two"],
        ["One", "t1", "B"],
    ]


def test_a_conversation_is_rebuilt_from_its_creation_until_a_turn_is_missed(offline, sdk):
    client, spooled, _ = offline
    create = client.capture(sdk.responses.create)
    name = client.capture(sdk.conversations.create)(items=[USER]).id
    create(model="text", input="One", conversation=name)
    create(model="text", input="Two", conversation={"id": name})
    create(model="text", input="Unread", conversation=name, stream=True).close()
    create(model="text", input="Four", conversation=name)
    client.capture(lambda request, conversation: "Yes.")("Five", "ticket-7")
    assert contexts(spooled) == [["How long?", "One"], ["How long?", "One", providers.TEXT, "Two"], [], ["Five"]]


def test_turns_that_were_not_seen_or_are_forgotten_leave_no_context(offline, sdk, monkeypatch):
    client, spooled, _ = offline
    monkeypatch.setattr("feedback_pipeline.client.responses.MAX_BYTES", 10_000)

    @client.capture
    def answer(request, **more):
        return sdk.responses.create(model="text", input=request, instructions=client.inject(request, "Base."), **more)

    unseen = answer("Two", previous_response_id="resp_elsewhere")
    answer("Three", previous_response_id=unseen.id)
    answer("Two", conversation=sdk.conversations.create().id)
    old, new = (answer(letter * 5000) for letter in "ab")
    answer("Two", previous_response_id=new.id)
    answer("Two", previous_response_id=old.id)
    assert list(map(len, contexts(spooled))) == [0, 0, 0, 2, 2, 4, 0]


def test_commentary_is_no_part_of_the_answer(offline, sdk):
    client, spooled, _ = offline
    list(every_way(client, sdk.responses, {"model": "commentary", "input": "Hi"}, "get_final_response"))
    assert [event["original"] for event in logged(spooled)] == [providers.TEXT] * 4
