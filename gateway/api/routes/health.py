"""The routes for monitoring."""

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from contracts.problems import Problem
from gateway.api.access import ANY_TOKEN, OVERSEERS, PUBLIC, Caller
from gateway.api.routing import Call, Routes

routes = Routes()


@routes("GET", "/healthz", PUBLIC)
async def get_health(call: Call) -> dict[str, str]:
    """Whether the process is alive."""
    return {"status": "ok"}


@routes("GET", "/readyz", PUBLIC)
async def get_readiness(call: Call) -> dict[str, str]:
    """Whether decisions can be committed."""
    if call.engine.writer.failing:
        raise Problem("store_unavailable", "the last commit failed; the log says why")
    return {"status": "ready"}


@routes("GET", "/v1/whoami", ANY_TOKEN)
async def get_caller(call: Call) -> Caller:
    """The name, role and accounts of the token that was sent."""
    return call.caller


@routes("GET", "/metrics", OVERSEERS, replies={200: str})
async def get_metrics(call: Call) -> web.Response:
    """Prometheus metrics."""
    return web.Response(body=await call.metrics.scrape(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
