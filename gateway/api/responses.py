"""Builds JSON replies, and RFC 9457 problems."""

from aiohttp import web

from contracts.amounts import to_json
from contracts.problems import Problem

# Left to itself, aiohttp names its own version and Python's in `Server`.
HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store", "Server": "ordergate"}


def json_response(body: bytes, status: int = 200, content_type: str = "application/json") -> web.Response:
    return web.Response(body=body, status=status, headers={"Content-Type": content_type, **HEADERS})


def problem_response(problem: Problem) -> web.Response:
    status = problem.status
    members = {"type": "about:blank", "title": status.phrase, "status": status.value, "code": problem.code}
    body = to_json(members | {"detail": problem.detail} | problem.members)
    response = json_response(body, status.value, "application/problem+json")
    if status == 503:
        response.headers["Retry-After"] = "1"
    elif status == 401:
        response.headers["WWW-Authenticate"] = 'Bearer realm="ordergate"'
    return response
