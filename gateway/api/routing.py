"""Routes as data. A handler's signature says what it takes, which gives both its validation and its OpenAPI entry."""

import re
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any, TypeVar, get_type_hints
from urllib.parse import parse_qsl

from aiohttp import web
from msgspec import Struct

from contracts.amounts import to_json
from contracts.problems import Problem
from gateway.api.access import Caller, Roles, refuse_secrets
from gateway.api.body import BodyReader
from gateway.api.checker import Checker
from gateway.api.responses import json_response
from gateway.config.convert import InvalidInput, convert, load_json, shown
from gateway.llm.models import Models
from gateway.monitoring.metrics import Metrics
from gateway.monitoring.stats import Stats
from gateway.runtime.engine import Engine
from gateway.runtime.settings import Settings
from gateway.runtime.workers import run_parser
from gateway.storage.lookups import StoredDecision
from portfolio.orders import TrackedOrder

_T = TypeVar("_T")
_Handler = TypeVar("_Handler", bound=Callable[..., Awaitable[object]])
# Any halt fits, however its reason is escaped.
_NEVER_QUEUED = 4096
_CACHED_QUERIES = 1024
_EMBEDDED_PARAMETER = re.compile(r"[?&;,\s](\w+)=")


class Call(Struct, frozen=True):
    """One request, its caller and the gateway's parts. Its methods check that the caller may use an account."""

    request: web.Request
    caller: Caller
    engine: Engine
    metrics: Metrics
    settings: Settings
    stats: Stats
    models: Models
    checks: Checker

    @property
    def id(self) -> str:
        return self.request.match_info["id"]

    @property
    def account(self) -> str:
        name = self.request.match_info["account"]
        self.engine.ledger.settings(name)
        return name

    def accounts(self, wanted: str | None) -> tuple[str, ...] | None:
        """The accounts that a list may show this caller, or None for all."""
        if wanted is None:
            return self.caller.accounts
        self.caller.require(wanted)
        return (wanted,)

    def checks_of(self, wanted: str | None) -> str | None:
        """The bot whose checks this caller may see, or None for all."""
        if self.caller.role == "bot":
            return self.caller.as_bot(wanted)
        if self.caller.accounts is not None:
            raise Problem("forbidden", "checks belong to no account, and the token is limited to some")
        return wanted

    async def decision(self, id: str, what: str = "decision") -> StoredDecision:
        if (stored := await self.engine.store.decision(id)) is None:
            raise Problem("not_found", f"there is no such {what}")
        self.caller.require(stored.context.account)
        return stored

    async def order(self, id: str) -> TrackedOrder:
        if (tracked := await self.engine.store.order(id)) is None:
            raise Problem("not_found", "there is no such order")
        self.caller.require(tracked.account)
        return tracked


class NoQuery(Struct, frozen=True):
    pass


class Route(Struct, frozen=True):
    method: str
    path: str
    roles: Roles
    handler: Callable[..., Awaitable[object]]
    query: Any
    body: Any
    """`bytes` for a model's response, or None."""
    replies: dict[int, Any]
    headers: dict[str, str]

    async def answer(self, call: Call, bodies: BodyReader) -> web.StreamResponse:
        self._admit(call)
        arguments: dict[str, object] = {}
        try:
            query = _query(call.request.rel_url.raw_query_string, self.query)
            if self.query is not NoQuery:
                arguments["query"] = query
            if self.body is not None:
                body = await bodies.read(call.request)
                refuse_secrets(body, "the body")
                arguments["body"] = body if self.body is bytes else await _parsed(body, self.body)
            result = await self.handler(call, **arguments)
        except InvalidInput as error:
            raise Problem("invalid_request", str(error)) from None
        return result if isinstance(result, web.StreamResponse) else json_response(to_json(result))

    def _admit(self, call: Call) -> None:
        request = call.request
        refuse_secrets(request.raw_path, "the URL")
        self.roles.admit(call.caller)
        if (account := call.request.match_info.get("account")) is not None:
            call.caller.require(account)
        for name in self.headers:
            if name in request.headers:
                refuse_secrets(request.headers[name], name)


class Routes(list[Route]):
    def __call__(
        self,
        method: str,
        path: str,
        roles: Roles,
        *,
        replies: dict[int, Any] | None = None,
        headers: dict[str, str] | None = None,
    ) -> Callable[[_Handler], _Handler]:
        """Register the decorated handler. One that builds its own response lists its bodies' types in `replies`."""

        def add(handler: _Handler) -> _Handler:
            hints = get_type_hints(handler, include_extras=True)
            query, body = hints.get("query", NoQuery), hints.get("body")
            shapes = replies or {200: hints["return"]}
            self.append(Route(method, path, roles, handler, query, body, shapes, headers or {}))
            return handler

        return add


def paged(found: list[_T], limit: int, cursor: Callable[[_T], object]) -> tuple[list[_T], str | None]:
    """Cut up to `limit + 1` rows into a page, and the `before` of the next page if there is one."""
    return found[:limit], str(cursor(found[limit - 1])) if len(found) > limit else None


async def _parsed(body: bytes, shape: Any) -> object:
    def parse() -> object:
        return convert(load_json(body), shape)

    return parse() if len(body) <= _NEVER_QUEUED else await run_parser(body, parse)


@lru_cache(maxsize=_CACHED_QUERIES)
def _query(text: str, shape: type[Struct]) -> Struct:
    """Parse a query string into `shape`. It is cached, since a bot sends the same one with every request."""
    given: dict[str, str] = {}
    for name, value in parse_qsl(text, keep_blank_values=True):
        if name in given:
            raise InvalidInput(f"the query parameter {shown(name)} is given twice")
        # `?model=m?dry_run=true` is a valid label, and would trade.
        if not set(_EMBEDDED_PARAMETER.findall(value)).isdisjoint(shape.__struct_fields__):
            raise InvalidInput(f"the value of {shown(name)} holds another parameter; join parameters with &")
        given[name] = value
    try:
        return convert(given, shape)
    except InvalidInput as error:
        raise InvalidInput(f"in the query, {error}") from None
