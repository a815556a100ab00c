import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


@pytest.fixture
def endpoint():
    """A scripted OpenAI-compatible server. `answer` maps messages to a text, or to a status that fails."""
    server = SimpleNamespace(asked=[], answer=None)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"])
            said = server.answer(server.asked[-1])
            self.send_response(said if isinstance(said, int) else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": said}}]}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.02,), daemon=True).start()
        server.settings = {"url": f"http://127.0.0.1:{http.server_port}/v1", "model": "m", "retries": 1}
        yield server
        http.shutdown()
