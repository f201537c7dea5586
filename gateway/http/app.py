"""Puts the routes together, and turns every failure into an RFC 9457 problem."""

from collections.abc import Awaitable, Callable
from time import perf_counter

from aiohttp import web

from gateway.engine import Engine, Settings
from gateway.http.access import identify
from gateway.http.body import ARRIVALS, Arrivals
from gateway.http.origin import check_origin
from gateway.http.routes import ROUTES
from gateway.http.routing import Call, Route, problem_response
from gateway.logs import log
from gateway.model import Models
from gateway.problems import Problem
from gateway.stats import Stats
from gateway.storage import StoreError
from gateway.storage.database import StoreBusy
from gateway.telemetry import Metrics

_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def make_app(engine: Engine, metrics: Metrics, settings: Settings, stats: Stats, models: Models) -> web.Application:
    async def answer(route: Route, request: web.Request) -> web.StreamResponse:
        try:
            tokens = settings.config.tokens_by_hash
            check_origin(request, any_host=bool(tokens))
            caller = identify(request, tokens)
            return await route.answer(Call(request, caller, engine, metrics, settings, stats, models))
        except Problem as problem:
            return problem_response(problem)
        except StoreBusy as error:
            return problem_response(Problem("overloaded", f"{error}; send the request again shortly"))
        except StoreError as error:
            log.error("read_failed", error=str(error))
            return problem_response(Problem("store_unavailable", "the store could not be read; try again"))
        except Exception:
            log.exception("request_failed", route=route.path)
            return problem_response(Problem("internal_error", "the gateway failed; its log says why"))

    def handler(route: Route) -> _Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            started = perf_counter()
            response = await answer(route, request)
            metrics.observe_request(route.path, response.status, perf_counter() - started)
            return response

        return handle

    app = web.Application()
    app[ARRIVALS] = Arrivals()
    for route in ROUTES:
        for method in ("GET", "HEAD") if route.method == "GET" else (route.method,):
            # A ticker may hold a slash, as BTC/USD does.
            app.router.add_route(method, route.path.replace("{ticker}", "{ticker:.+}"), handler(route))
    app.router.add_route("*", "/{rest:(?s:.*)}", _no_route)
    return app


async def _no_route(request: web.Request) -> web.Response:
    answers = [await resource.resolve(request) for resource in request.app.router.resources()]
    methods = ", ".join(sorted({method for _, allowed in answers for method in allowed} - {"*"}))
    if not methods:
        return problem_response(Problem("not_found", "there is no such route; /openapi.json lists them"))
    response = problem_response(Problem("method_not_allowed", f"this route takes {methods}"))
    response.headers["Allow"] = methods
    return response
