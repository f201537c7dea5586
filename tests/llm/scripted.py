"""A scripted OpenAI-compatible server on loopback, in a thread."""

import json
import select
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from contracts.amounts import use_exact_arithmetic


class Answer(NamedTuple):
    body: bytes
    status: int = 200
    headers: dict = {}
    delay: float = 0
    """Seconds before it answers."""
    trickle: float = 0
    """Seconds between the bytes of its body."""
    hang_up: bool = False
    before: Any = None
    """Called when the request arrives: to move a clock, or the account."""

    def but(self, **changes):
        return self._replace(**changes)


class Request(NamedTuple):
    step: str
    body: dict
    headers: Any
    path: str

    @property
    def last_words(self):
        return self.body["messages"][-1]["content"]


def says(content, finish_reason="stop", **message):
    """A completion that used 10 prompt tokens and 5 of its own. Content that is not text is written as JSON."""
    text = content if content is None or isinstance(content, str) else json.dumps(content)
    choice = {"index": 0, "message": {"role": "assistant", "content": text, **message}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    envelope = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "scripted"}
    return Answer(json.dumps(envelope | {"choices": [choice], "usage": usage}).encode())


def proposes(*actions, **beside):
    return says({"actions": actions, **beside})


def calls(*tools, content=None):
    """Each tool is a pair of a name and its arguments."""
    functions = [{"name": name, "arguments": it if isinstance(it, str) else json.dumps(it)} for name, it in tools]
    made = [{"id": f"call_{n}", "type": "function", "function": it} for n, it in enumerate(functions)]
    return says(content, "tool_calls", tool_calls=made)


def fails(status, code=None, message="scripted failure", headers=None):
    return Answer(json.dumps({"error": {"message": message, "code": code}}).encode(), status, headers or {})


ACT = says({"act": True, "reason": "prices moved"})
WAIT = says({"act": False, "reason": "nothing has changed"})
PASS = says({"verdict": "pass", "reason": "it follows"})
VETO = says({"verdict": "veto", "reason": "it breaks the mandate"})
HANG_UP = Answer(b"", hang_up=True)


class ScriptedModel:
    """`script(a, b, judge=[c])` answers `judge` calls with c and all others with a, then b. The last one repeats."""

    def __init__(self, *answers, **by_step):
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self.script(*answers, **by_step)

    def script(self, *answers, provider=None, **by_step):
        """Also forgets the requests so far. `provider` is one of `tests.llm.providers`."""
        self._provider = provider
        self._queues = {None: list(answers)} | {
            step: [it] if isinstance(it, Answer) else list(it) for step, it in by_step.items()
        }
        self.requests = []
        self.abandoned = []
        """The requests whose client hung up before the answer was whole."""
        return self

    @property
    def steps(self):
        return [request.step for request in self.requests]

    def config(self, extra=""):
        """The `[model]` table that points here, followed by `extra`."""
        return f'\n[model]\nbase_url = "{self.url}"\nname = "scripted"\n{extra}\n'

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request):
        with self._lock:
            self.requests.append(request)
            queue = self._queues.get(request.step) or self._queues[None] or [fails(400, message="not in the script")]
            answer = queue.pop(0) if len(queue) > 1 else queue[0]
            return self._provider.serve(request, answer) if self._provider else answer


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server.model
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request, abandoned = Request(self.headers["X-Ordergate-Step"], body, self.headers, self.path), model.abandoned
        answer = model._answer(request)
        if answer.before:
            use_exact_arithmetic()  # It may change a ledger, from this thread.
            answer.before()
        try:
            if not answer.hang_up:
                self._send(answer)
        except ConnectionError:
            abandoned.append(request)

    def _send(self, answer):
        self._pause(answer.delay)
        self.send_response(answer.status)
        for name, value in ({"Content-Type": "application/json"} | answer.headers).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(answer.body)))
        self.end_headers()
        for piece in [bytes([byte]) for byte in answer.body] if answer.trickle else [answer.body]:
            self._pause(answer.trickle)
            self.wfile.write(piece)

    def _pause(self, seconds):
        # The request has been read, so a readable socket is one that the client has closed.
        if seconds and (select.select([self.connection], [], [], seconds)[0] or self.server.model._closing.is_set()):
            raise ConnectionResetError

    def log_message(self, *_):
        pass
