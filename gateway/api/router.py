"""Finds the route for a method and a path. aiohttp's own router costs a tenth of a whole check."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from gateway.api.routing import Route

_PARAMETER = re.compile(r"\\{(\w+)\\}")
# A ticker may hold a slash, as BTC/USD does.
_MATCHES = {"ticker": ".+"}
_REMEMBERED = 1024


class Found(NamedTuple):
    route: Route | None
    parameters: Mapping[str, str]
    methods: tuple[str, ...] = ()
    """Without a route: those that the path does take."""


class Router:
    def __init__(self, routes: Iterable[Route]) -> None:
        self._routes = [(_pattern(route.path), route) for route in routes]
        self.find = lru_cache(_REMEMBERED)(self._find)

    def _find(self, method: str, path: str) -> Found:
        """`path` is decoded, except for `%2F` and `%25`."""
        methods: set[str] = set()
        for pattern, route in self._routes:
            if match := pattern.fullmatch(path):
                methods.update(("GET", "HEAD") if route.method == "GET" else (route.method,))
                if method in methods:
                    given = match.groupdict().items()
                    return Found(route, {name: it.replace("%2F", "/").replace("%25", "%") for name, it in given})
        return Found(None, {}, tuple(sorted(methods)))


def _pattern(path: str) -> re.Pattern[str]:
    return re.compile(_PARAMETER.sub(lambda it: f"(?P<{it[1]}>{_MATCHES.get(it[1], '[^/]+')})", re.escape(path)))
