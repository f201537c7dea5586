"""What the routes that run the repair loop have in common."""

from collections.abc import Callable

from aiohttp import web
from msgspec.structs import asdict, replace

from gateway.api.routing import Call
from gateway.core.records import Labels
from gateway.llm.task import Outcome
from gateway.monitoring.logs import log
from gateway.monitoring.rejection_log import log_rejections


def caller_left(request: web.BaseRequest) -> Callable[[], bool]:
    """A test of whether the client has disconnected. aiohttp lets a handler run on after that."""
    return lambda: request.transport is None or request.transport.is_closing()


def report_loop(call: Call, account: str, labels: Labels, outcome: Outcome, decision_id: str | None = None) -> None:
    """Count and log a repair loop and its earlier attempts' rejections. The route counts the final verdicts."""
    for decision in outcome.superseded:
        call.metrics.count_verdicts(account, decision, labels)
        call.stats.count(account, labels, decision)
        log_rejections(account, replace(decision, id=decision_id))
    call.metrics.models.count_loop(account, outcome.loop)
    log.info("loop_ended", account=account, decision=decision_id, **asdict(outcome.loop))
