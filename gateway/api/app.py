"""Puts the routes together, and turns every failure into an RFC 9457 problem."""

from time import perf_counter

from aiohttp import web

from contracts.problems import Problem
from gateway.api.access import identify
from gateway.api.body import Arrivals
from gateway.api.check_log import CheckLog
from gateway.api.origin import check_origin
from gateway.api.responses import problem_response
from gateway.api.router import Router
from gateway.api.routes import ROUTES
from gateway.api.routing import Call, Route
from gateway.llm.models import Models
from gateway.monitoring.logs import log
from gateway.monitoring.metrics import Metrics
from gateway.monitoring.stats import Stats
from gateway.runtime.engine import Engine
from gateway.runtime.settings import Settings
from gateway.storage import StoreError
from gateway.storage.database import StoreBusy

_ROUTER = Router(ROUTES)


class App:
    def __init__(self, engine: Engine, metrics: Metrics, settings: Settings, stats: Stats, models: Models) -> None:
        self._metrics = metrics
        self._settings = settings
        self._parts = engine, metrics, settings, stats, models, CheckLog(metrics, stats)
        self._arrivals = Arrivals()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        started = perf_counter()
        route, parameters, methods = _ROUTER.find(request.method, request.rel_url.path_safe)
        if route is None:
            return _no_route(methods)
        try:
            tokens = self._settings.config.tokens_by_hash
            check_origin(request, any_host=bool(tokens))
            call = Call(request, parameters, identify(request, tokens), *self._parts)
            response = await route.answer(call, self._arrivals)
        except Exception as error:
            response = problem_response(_as_problem(error, route))
        self._metrics.observe_request(route.path, response.status, perf_counter() - started)
        return response


def _as_problem(error: Exception, route: Route) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, StoreBusy):
        return Problem("overloaded", f"{error}; send the request again shortly")
    if isinstance(error, StoreError):
        log.error("read_failed", error=str(error))
        return Problem("store_unavailable", "the store could not be read; try again")
    log.exception("request_failed", route=route.path)
    return Problem("internal_error", "the gateway failed; its log says why")


def _no_route(methods: tuple[str, ...]) -> web.StreamResponse:
    if not methods:
        return problem_response(Problem("not_found", "there is no such route; /openapi.json lists them"))
    response = problem_response(Problem("method_not_allowed", f"this route takes {', '.join(methods)}"))
    response.headers["Allow"] = ", ".join(methods)
    return response
