"""JSON replies, and RFC 9457 problems."""

import asyncio
import time
from email.utils import formatdate
from functools import lru_cache

from aiohttp import HttpVersion11, web
from aiohttp.abc import AbstractStreamWriter

from contracts.amounts import to_json
from contracts.problems import Problem


class JsonResponse(web.StreamResponse):
    """A whole body, sent in one write. `web.Response` does the same, after looking for much that it never has."""

    def __init__(self, body: bytes, status: int = 200, content_type: str = "application/json") -> None:
        super().__init__(status=status, headers=_headers(content_type, int(time.time())))
        self.body = body

    async def prepare(self, request: web.BaseRequest) -> AbstractStreamWriter:
        # The other requests of this turn are worked out first. A system call between each two slows them all.
        await asyncio.sleep(0)
        writer, headers = request.writer, self.headers
        headers["Content-Length"] = str(len(self.body))
        if self._keep_alive is None:
            # A client that was not asked for its body may never send it, and its next request would be read as that.
            self._keep_alive = request.keep_alive and (request.content.is_eof() or "Expect" not in request.headers)
        if not (self._keep_alive and request.version == HttpVersion11):
            headers["Connection"] = "keep-alive" if self._keep_alive else "close"
        await writer.write_headers(f"HTTP/1.1 {self.status} {self.reason}", headers)
        await writer.write_eof(b"" if request.method == "HEAD" else self.body)
        return writer

    async def write_eof(self, data: bytes = b"") -> None:
        """`prepare` has sent it all."""


def problem_response(problem: Problem) -> JsonResponse:
    status = problem.status
    members = {"type": "about:blank", "title": status.phrase, "status": status.value, "code": problem.code}
    body = to_json(members | {"detail": problem.detail} | problem.members)
    response = JsonResponse(body, status.value, "application/problem+json")
    if status == 503:
        response.headers["Retry-After"] = "1"
    elif status == 401:
        response.headers["WWW-Authenticate"] = 'Bearer realm="ordergate"'
    return response


@lru_cache(maxsize=8)
def _headers(content_type: str, second: int) -> dict[str, str]:
    return {
        "Content-Type": content_type,
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
        "Date": formatdate(second, usegmt=True),
    }
