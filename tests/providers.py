"""A server on loopback that answers as OpenAI's and Anthropic's APIs do, whole or as a stream."""

import itertools
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PIECES = ("You have ", "14 天。")
ARGUMENTS = ('{"order": ', '"A1"}')
TEXT = "".join(PIECES)


def _chat(says):
    head = {"id": "c", "created": 0, "model": "m-1"}
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 11}
    call = {"id": "t1", "type": "function", "function": {"name": "find", "arguments": "".join(ARGUMENTS)}}
    if says == "tool":
        message, deltas = {"tool_calls": [call]}, [call | {"function": {"name": "find", "arguments": ""}}]
        deltas = [
            {"tool_calls": [d | {"index": 0}]} for d in deltas + [{"function": {"arguments": a}} for a in ARGUMENTS]
        ]
    else:
        name = "refusal" if says == "refusal" else "content"
        message, deltas = {name: TEXT}, [{name: piece} for piece in PIECES]
    ending = {"index": 0, "finish_reason": "tool_calls" if says == "tool" else "stop"}
    choices = [[{"index": 0, "delta": delta}] for delta in [{"role": "assistant"}, *deltas]] + [
        [ending | {"delta": {}}]
    ]
    events = [head | {"object": "chat.completion.chunk", "choices": own} for own in choices]
    whole = {"object": "chat.completion", "choices": [ending | {"message": {"role": "assistant"} | message}]}
    return head | whole | {"usage": usage}, [*events, events[0] | {"choices": [], "usage": usage}]


def _response(says, own):
    head = own | {"object": "response", "created_at": 0, "model": "m-1", "output": [], "tools": []}
    at = {"output_index": 0, "item_id": "i"}
    if says == "tool":
        item = {"type": "function_call", "id": "i", "call_id": "t1", "name": "find", "arguments": "".join(ARGUMENTS)}
        empty = item | {"arguments": ""}
        middle = [at | {"type": "response.function_call_arguments.delta", "delta": piece} for piece in ARGUMENTS]
    else:
        kind, name = ("refusal", "refusal") if says == "refusal" else ("output_text", "text")
        empty = {"type": "message", "id": "i", "role": "assistant", "content": []}
        item, at = empty | {"content": [{"type": kind, name: TEXT}]}, at | {"content_index": 0}
        middle = [at | {"type": "response.content_part.added", "part": {"type": kind, name: ""}}]
        middle += [at | {"type": f"response.{kind}.delta", "delta": piece, "logprobs": []} for piece in PIECES]
    whole = head | {"output": [item], "status": "completed", "usage": {"input_tokens": 9, "output_tokens": 2}}
    events = [
        {"type": "response.created", "response": head | {"status": "in_progress"}},
        {"type": "response.output_item.added", "output_index": 0, "item": empty},
        *middle,
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return whole, [event | {"sequence_number": n} for n, event in enumerate(events)]


def _message(says):
    head = {"id": "m", "type": "message", "role": "assistant", "model": "m-1", "content": []}
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    if says == "tool":
        empty = {"type": "tool_use", "id": "t1", "name": "find", "input": {}}
        block = empty | {"input": json.loads("".join(ARGUMENTS))}
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in ARGUMENTS]
    else:
        pieces = () if says == "refusal" else PIECES
        empty, block = ({"type": "text", "text": text} for text in ("", "".join(pieces)))
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces]
    ending = {"stop_reason": {"tool": "tool_use", "refusal": "refusal"}.get(says, "end_turn")}
    ending |= {"stop_details": {"type": "refusal", "explanation": TEXT}} if says == "refusal" else {}
    usage = {"input_tokens": 2, "cache_read_input_tokens": 4, "cache_creation_input_tokens": 3, "output_tokens": 2}
    events = [
        {"type": "message_start", "message": head | {"usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": thought | {"thinking": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "Hm."}},
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": empty},
        *({"type": "content_block_delta", "index": 1, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 1},
        {"type": "message_delta", "delta": ending, "usage": {"input_tokens": 2, "output_tokens": 2}},
        {"type": "message_stop"},
    ]
    return head | ending | {"content": [thought, block], "usage": usage}, events


@contextmanager
def serving(answer):
    """Yields its address. `answer(path, body)` gives a status, a content type, a text and any other headers.

    A GET has None for a body.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            status, kind, text, *headers = answer(self.path, body)
            self.send_response(status)
            for name, value in [("Content-Type", kind), ("Content-Length", str(len(text.encode()))), *headers]:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

        def do_GET(self):
            self.do_POST()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def sign_in_proxy(status):
    """It answers with its page, or with a redirect to it."""

    def answer(path, _):
        page = "text/html", "<!DOCTYPE html><title>Sign in</title>"
        return (200, *page) if path == "/sign-in" else (status, *page, ("Location", "/sign-in"))

    return serving(answer)


def _broken(api, whole, events):
    """A failure after the first piece of text."""
    error = {"type": "overloaded_error", "code": "server_error", "message": "Overloaded"}
    if api == "responses":
        whole = whole | {"status": "failed", "error": error, "output": []}
        return whole, [*events[:4], {"type": "response.failed", "response": whole, "sequence_number": 4}]
    body = {"error": error} | ({"type": "error"} if api == "messages" else {})
    return body, [*events[: 6 if api == "messages" else 2], body]


def _commented(whole, events):
    [answer], said = whole["output"], "Let me see."
    first = answer | {"id": "c", "phase": "commentary", "content": [{"type": "output_text", "text": said}]}
    whole = whole | {"output": [first, answer | {"phase": "final_answer"}]}
    own = [events[1] | {"item": first | {"content": []}}, events[2], events[3] | {"delta": said}]
    own = [event | {"item_id": "c"} for event in own]
    later = [event | {"output_index": 1} for event in events[1:-1]]
    return whole, [events[0], *own, events[-2] | {"item": first}, *later, events[-1] | {"response": whole}]


def provider():
    """The `model` that is asked for says what it answers with: text, tool, refusal, broken, busy or commentary.

    A background response is ready when it is retrieved for the second time.
    """
    numbers, retrievable = itertools.count(), {}

    def answer(path, body):
        api = path.partition("?")[0].rpartition("/")[2]
        if body is None:
            states = retrievable[api]
            return 200, "application/json", json.dumps(states.pop(0) if len(states) > 1 else states[0])
        if api == "conversations":
            return 200, "application/json", json.dumps({"id": f"conv_{next(numbers)}", "object": "conversation"})
        if (says := body["model"]) == "busy":
            return 529, "application/json", '{"error": {"message": "Overloaded"}}'
        if api == "responses":
            own = {"id": f"resp_{next(numbers)}"} | {
                key: body.get(key) for key in ("background", "previous_response_id")
            }
            whole, events = _response(says, own)
        else:
            whole, events = {"completions": _chat, "messages": _message}[api](says)
        if says in ("broken", "commentary"):
            whole, events = _broken(api, whole, events) if says == "broken" else _commented(whole, events)
        if body.get("background"):
            empty = whole | {"output": [], "usage": None, "error": None}
            retrievable[whole["id"]], whole = [empty | {"status": "in_progress"}, whole], empty | {"status": "queued"}
        if not body.get("stream"):
            return 200, "application/json", json.dumps(whole)
        named = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
        lines = (f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(named, events, strict=True))
        return 200, "text/event-stream", "".join(lines)

    return serving(answer)
