"""Refuses requests from web pages of another origin, which a browser on this machine could otherwise send."""

from functools import lru_cache
from urllib.parse import urlsplit

from aiohttp import web

from contracts.problems import Problem
from gateway.config.endpoints import is_loopback


def check_origin(request: web.BaseRequest, *, any_host: bool) -> None:
    headers = request.headers
    host = headers.get("Host", "localhost")
    # Another name for this address is how DNS rebinding arrives. Where tokens are needed, it gains nothing.
    if not any_host and not _names_loopback(host):
        raise Problem("foreign_origin", "the Host header must name loopback, such as localhost or 127.0.0.1")
    origin = headers.get("Origin")
    is_foreign = origin is not None and origin.partition("://")[2].lower() != host.lower()
    if is_foreign or (request.method != "GET" and headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")):
        raise Problem("foreign_origin", "a web page from another origin cannot call the gateway")


@lru_cache(maxsize=16)
def _names_loopback(host: str) -> bool:
    try:
        return "@" not in host and is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
