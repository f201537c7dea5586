"""Bounds the connections, and what slow clients hold. It looks once a second, so a request pays nothing for it."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import cast

from aiohttp import web

from contracts.problems import Problem
from gateway.api.responses import problem_response

_Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

MOST_CONNECTIONS = 1024
_MOST_UNSENT = 64 * 1024 * 1024
_MOST_HEADERS = 64
_READ_BUFFER = 32 * 1024
_FIRST_REQUEST_SECONDS = 10
_PATIENCE_SECONDS = 75
# Two looks in a row, which is at least one second.
_STALLED_LOOKS = 2
_MONITORING = ("/healthz", "/metrics")


class Connections:
    """Past `most`, a newcomer takes a stalled connection's place, or else a spare one, which is good for a halt."""

    def __init__(self, server: web.Server, most: int) -> None:
        self._server = server
        self._most = most
        self._most_spare = most // 4
        # Dicts keep the oldest first.
        self._regular: dict[_Connection, None] = {}
        self._spare: dict[_Connection, None] = {}
        self._stalled: deque[_Connection] = deque()

    def new(self) -> asyncio.Protocol:
        return _Connection(self, self._server)

    def enter(self, newcomer: "_Connection") -> None:
        while len(self._regular) >= self._most and self._stalled:
            if (it := self._stalled.popleft()).is_still_stalled():
                it.drop()
        if len(self._regular) < self._most:
            self._regular[newcomer] = None
            return
        newcomer.serve_essentials_only()
        self._spare[newcomer] = None
        if len(self._spare) > self._most_spare:
            next((it for it in self._spare if it.awaits_client()), newcomer).drop()

    def leave(self, connection: "_Connection") -> None:
        self._regular.pop(connection, None)
        self._spare.pop(connection, None)

    async def keep_looking(self) -> None:
        while True:
            await asyncio.sleep(1)
            self.look()

    def look(self) -> None:
        """Drop those that have kept the gateway waiting too long, or that leave too much unread."""
        everyone = [*self._regular, *self._spare]
        for it in everyone:
            it.look()
        everyone.sort(key=lambda it: it.stalled_looks, reverse=True)
        unsent = sum(it.unsent for it in everyone)
        for it in everyone:
            if it.stalled_looks > it.patience or (it.unsent and unsent > _MOST_UNSENT):
                unsent -= it.unsent
                it.drop()
        self._stalled = deque(it for it in everyone if it.stalled_looks >= _STALLED_LOOKS and it in self._regular)


class _Connection(web.RequestHandler):
    """It reads what aiohttp's handler keeps anyway, rather than keep a record of its own for each request."""

    def __init__(self, connections: Connections, server: web.Server) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            max_headers=_MOST_HEADERS,
            read_bufsize=_READ_BUFFER,
        )
        self.stalled_looks = 0
        self._connections = connections
        self._requests_seen = 0

    @property
    def unsent(self) -> int:
        return self._socket.get_write_buffer_size()

    @property
    def patience(self) -> int:
        return _PATIENCE_SECONDS if self._request_count else _FIRST_REQUEST_SECONDS

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        # aiohttp forgets a transport once it has asked it to close, which never ends while a reply lies unread.
        self._socket = cast(asyncio.Transport, transport)
        self._connections.enter(self)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._connections.leave(self)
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

    def awaits_client(self) -> bool:
        """For a request, for the rest of one, or for a reply to be read."""
        if self.unsent:
            return True
        if self._current_request is None:
            # A request is still in progress while its reply waits a turn to be written.
            return not (self._messages or self._request_in_progress)
        return not self._current_request.content.is_eof()

    def is_still_stalled(self) -> bool:
        return self._request_count == self._requests_seen and self.awaits_client()

    def look(self) -> None:
        self.stalled_looks = self.stalled_looks + 1 if self.is_still_stalled() else 0
        self._requests_seen = self._request_count

    def drop(self) -> None:
        self._connections.leave(self)
        self._socket.abort()

    def serve_essentials_only(self) -> None:
        assert self._request_handler is not None
        self._request_handler = _essentials_only(self._request_handler)


def _essentials_only(handler: _Handler) -> _Handler:
    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        if request.path in _MONITORING or (request.method == "PUT" and request.path.endswith("/state")):
            response = await handler(request)
        else:
            detail = "the gateway has too many connections; nothing was done, so send the request again shortly"
            response = problem_response(Problem("overloaded", detail))
        response.force_close()
        return response

    return handle
