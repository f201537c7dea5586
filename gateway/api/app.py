"""Builds the aiohttp application from the routes, and turns every failure into an RFC 9457 problem."""

from functools import partial
from time import perf_counter

from aiohttp import web
from aiohttp.typedefs import Handler

from contracts.problems import Problem
from gateway.api.access import identify
from gateway.api.body import BodyReader
from gateway.api.checker import Checker
from gateway.api.connections import track_requests
from gateway.api.origin import check_origin
from gateway.api.responses import problem_response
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

_BUSIEST = "POST", "/v1/accounts/{account}/decisions"


def create_app(engine: Engine, metrics: Metrics, settings: Settings, stats: Stats, models: Models) -> web.Application:
    checks, bodies = Checker(metrics, stats), BodyReader()

    async def handle(route: Route, request: web.Request) -> web.StreamResponse:
        started = perf_counter()
        try:
            tokens = settings.config.tokens_by_hash
            check_origin(request, any_host=bool(tokens))
            call = Call(request, identify(request, tokens), engine, metrics, settings, stats, models, checks)
            response = await route.answer(call, bodies)
        except Exception as error:
            response = problem_response(_as_problem(error, route))
        metrics.observe_request(route.path, response.status, perf_counter() - started)
        return response

    app = web.Application(middlewares=[track_requests, _explain_no_route])
    # aiohttp tries the routes under one prefix in turn, so the busiest goes first.
    for route in sorted(ROUTES, key=lambda it: (it.method, it.path) != _BUSIEST):
        # A ticker may hold a slash, as BTC/USD does.
        path = route.path.replace("}", ":[^/]+}").replace("{ticker:[^/]+}", "{ticker:.+}")
        app.add_routes([web.route(route.method, path, partial(handle, route), expect_handler=_defer_continue)])
    return app


async def _defer_continue(request: web.Request) -> None:
    """Send no `100 Continue` yet. `BodyReader` sends it once the caller and the query have been accepted."""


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


@web.middleware
async def _explain_no_route(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPNotFound:
        return problem_response(Problem("not_found", "there is no such route; /openapi.json lists them"))
    except web.HTTPMethodNotAllowed as error:
        methods = ", ".join(sorted(error.allowed_methods))
        response = problem_response(Problem("method_not_allowed", f"this route takes {methods}"))
        response.headers["Allow"] = methods
        return response
