"""Limits the number of connections, and drops clients that stall. aiohttp has no setting for either."""

import asyncio
from collections import deque
from typing import cast

from aiohttp import web
from aiohttp.typedefs import Handler

from contracts.problems import Problem
from gateway.api.responses import problem_response

MAX_CONNECTIONS = 1024
_MAX_UNSENT_BYTES = 64 * 1024 * 1024
_FIRST_REQUEST_SECONDS = 10
_IDLE_SECONDS = 75
# Two sweeps in a row, which is at least one second.
_EVICTABLE_SECONDS = 2


class Connections:
    """The open connections. Past `limit`, a new one replaces a stalled one, or else is a spare, which serves a halt."""

    def __init__(self, server: web.Server, limit: int) -> None:
        self._server = server
        self._limit = limit
        # Dicts keep the oldest first.
        self._regular: dict[_Connection, None] = {}
        self._spare: dict[_Connection, None] = {}
        self._stalled: deque[_Connection] = deque()

    def new(self) -> asyncio.Protocol:
        return _Connection(self, self._server)

    def add(self, connection: "_Connection") -> None:
        while len(self._regular) >= self._limit and self._stalled:
            if (it := self._stalled.popleft()).is_still_stalled():
                it.drop()
        connection.is_regular = len(self._regular) < self._limit
        (self._regular if connection.is_regular else self._spare)[connection] = None
        if len(self._spare) > self._limit // 4:
            next(it for it in self._spare if it.awaits_client()).drop()

    def remove(self, connection: "_Connection") -> None:
        self._regular.pop(connection, None)
        self._spare.pop(connection, None)

    async def sweep_every_second(self) -> None:
        while True:
            await asyncio.sleep(1)
            self.sweep()

    def sweep(self) -> None:
        """Drop the clients that have stalled for too long, or that leave too many bytes unread."""
        connections = [*self._regular, *self._spare]
        for it in connections:
            it.stalled_seconds = it.stalled_seconds + 1 if it.is_still_stalled() else 0
            it.requests_at_sweep = it.requests
        connections.sort(key=lambda it: it.stalled_seconds, reverse=True)
        unsent = sum(it.unsent for it in connections)
        for it in connections:
            timeout = _IDLE_SECONDS if it.requests else _FIRST_REQUEST_SECONDS
            if it.stalled_seconds > timeout or (it.unsent and unsent > _MAX_UNSENT_BYTES):
                unsent -= it.unsent
                it.drop()
        self._stalled = deque(it for it in connections if it.is_regular and it.stalled_seconds >= _EVICTABLE_SECONDS)


class _Connection(web.RequestHandler):
    """aiohttp's protocol for one socket, with a record of its requests that `track_requests` keeps."""

    def __init__(self, connections: Connections, server: web.Server) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            max_headers=64,
            read_bufsize=32 * 1024,
        )
        self.connections = connections
        self.is_regular = False
        self.serving: web.Request | None = None
        self.requests = self.requests_at_sweep = self.stalled_seconds = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        # aiohttp forgets a transport once it has asked it to close, which never ends while a reply lies unread.
        self.socket = cast(asyncio.Transport, transport)
        self.connections.add(self)

    def connection_lost(self, exc: BaseException | None) -> None:
        self.connections.remove(self)
        super().connection_lost(exc)

    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> web.StreamResponse:
        # aiohttp would quote the line that it could not parse, which may be the Authorization header.
        detail = "a line of the request is malformed or too long"
        response = super().handle_error(request, status, exc, message and detail)
        if status == 400:
            response = problem_response(Problem("invalid_request", detail))
            response.force_close()
        return response

    @property
    def unsent(self) -> int:
        return self.socket.get_write_buffer_size()

    def awaits_client(self) -> bool:
        """Whether the client has yet to send a request, finish one, or read a reply."""
        return self.serving is None or not self.serving.content.is_eof() or self.unsent > 0

    def is_still_stalled(self) -> bool:
        return self.requests == self.requests_at_sweep and self.awaits_client()

    def drop(self) -> None:
        # An order that is parsed but not yet handled must not run, since its reply could not be sent.
        self.is_regular = False
        self.connections.remove(self)
        self.socket.abort()


@web.middleware
async def track_requests(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Mark the connection busy while it is served. On a spare one, serve only a halt or monitoring, and close."""
    connection = cast(_Connection, request.protocol)
    connection.requests += 1
    connection.serving = request
    try:
        if connection.is_regular or _is_essential(request):
            response = await handler(request)
            # Handling a turn's other requests before any reply is written adds a tenth to the rate of checks.
            await asyncio.sleep(0)
        else:
            detail = "the gateway has too many connections; nothing was done, so send the request again shortly"
            response = problem_response(Problem("overloaded", detail))
    finally:
        connection.serving = None
    # A client that was not asked for its body may never send it, and its next request would be read as that.
    owes_body = not request.content.is_eof() and "Expect" in request.headers
    if owes_body or not (connection.is_regular and request.keep_alive):
        response.force_close()
        response.headers["Connection"] = "close"
    return response


def _is_essential(request: web.Request) -> bool:
    return request.path in ("/healthz", "/metrics") or (request.method == "PUT" and request.path.endswith("/state"))
