"""A faulty network between a client and a real gateway."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.llm.scripted import Answer

LOSE_REPLY = "the gateway gets the request, and the connection then closes"
STALL = "the gateway gets the request, and the client hears nothing"


def problem(status, code, detail="scripted", **headers):
    body = json.dumps({"code": code, "detail": detail}).encode()
    return Answer(body, status, {name.replace("_", "-"): value for name, value in headers.items()})


class Relay:
    """Each request meets the next of `faults`: one of the above, an `Answer`, or a function that edits the reply."""

    def __init__(self, gateway):
        self.gateway, self.faults, self.paths, self.keys = gateway, [], [], []

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.relay = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        relay, body = self.server.relay, self.rfile.read(int(self.headers["Content-Length"] or 0))
        relay.paths.append(self.path)
        relay.keys.append(self.headers["Idempotency-Key"])
        fault = relay.faults.pop(0) if relay.faults else None
        if isinstance(fault, Answer):
            return self.send(fault)
        headers = {name: self.headers[name] for name in ("Authorization", "Idempotency-Key") if name in self.headers}
        reply = relay.gateway.call(self.command, self.path, body, headers)
        if fault == STALL:
            return self.rfile.read()
        if fault == LOSE_REPLY:
            return None
        kept = {name: value for name, value in reply.headers.items() if name != "Content-Length"}
        return self.send(Answer(json.dumps(fault(reply.body) if fault else reply.body).encode(), reply.status, kept))

    do_GET = do_POST = do_PUT = do_DELETE = relay

    def send(self, answer):
        self.send_response(answer.status)
        for name, value in (answer.headers | {"Content-Length": len(answer.body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    def log_message(self, *_):
        pass
