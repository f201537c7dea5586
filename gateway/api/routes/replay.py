"""The route that replays stored decisions."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import partial

from aiohttp import web
from msgspec import Struct

from contracts.amounts import to_json
from contracts.problems import Problem
from gateway.api.access import OPERATORS
from gateway.api.loop_support import caller_left
from gateway.api.responses import HEADERS
from gateway.api.routing import Call, Routes
from gateway.config import Config, ConfigError, Policy
from gateway.config.convert import InvalidInput
from gateway.config.load import policy_in, with_functions
from gateway.config.values import Moment, Name
from gateway.history.replay import Replay
from gateway.history.replay_report import CannotReplay, Change, Failure, Progress, Summary
from gateway.history.replay_stream import replay_slot, stream_live
from gateway.monitoring.logs import log
from gateway.runtime.settings import Settings
from gateway.storage import StoreError

routes = Routes()

_MOST_CHANGES = 1000
_PROGRESS_SECONDS = 0.2
_WRITE_SECONDS = 30
_HEADERS = {"Content-Type": "application/x-ndjson", **HEADERS}
_Line = Progress | Change | Summary | Failure


class ReplayRequest(Struct, frozen=True):
    """`config` is the text of a configuration file. With neither it nor `policy`, decisions run under their own."""

    config: str | None = None
    policy: Policy | None = None
    account: Name | None = None
    since: Moment | None = None
    until: Moment | None = None
    cap_apart: bool = False
    """Cap the changes of status apart from the others, so that resized orders cannot crowd out a later rejection."""

    def __post_init__(self) -> None:
        if self.config is not None and self.policy is not None:
            raise ValueError("give config or policy, not both")


@routes("POST", "/v1/replay", OPERATORS, replies={200: {"application/x-ndjson": _Line}})
async def replay_decisions(call: Call, body: ReplayRequest) -> web.StreamResponse:
    """Run stored decisions again, and change nothing. Streams NDJSON, whose last line is a summary or an error."""
    engine = call.engine
    with replay_slot(engine):
        replay = await asyncio.to_thread(_build_replay, body, call.settings)
        if body.account is not None and body.account not in engine.ledger.accounts:
            raise Problem("unknown_account", f"the store has no account {body.account}")
        lines = _with_failure_line(stream_live(engine, replay))
        response = web.StreamResponse(headers=_HEADERS)
        with suppress(ConnectionError, TimeoutError):
            await response.prepare(call.request)
            await _send(response, lines, caller_left(call.request), body.cap_apart)
        return response


async def _send(
    response: web.StreamResponse, lines: AsyncGenerator[_Line], has_left: Callable[[], bool], cap_apart: bool
) -> None:
    changes, next_progress = Counter[bool](), 0.0
    async with aclosing(lines):
        async for line in lines:
            if has_left():
                return
            if isinstance(line, Change):
                changes[turns := cap_apart and "status" in line.differs] += 1
                if changes[turns] > _MOST_CHANGES:
                    continue
            if isinstance(line, Progress):
                if line.done < line.total and time.monotonic() < next_progress:
                    continue
                next_progress = time.monotonic() + _PROGRESS_SECONDS
            # A caller that stops reading must not keep the one place for ever.
            async with asyncio.timeout(_WRITE_SECONDS):
                await response.write(to_json(line) + b"\n")


async def _with_failure_line(lines: AsyncGenerator[_Line]) -> AsyncGenerator[_Line]:
    """Turn a failure into the stream's last line, since the HTTP status has been sent already."""
    try:
        async with aclosing(lines):
            async for line in lines:
                yield line
    except (CannotReplay, StoreError) as error:
        yield Failure(str(error))
    except Exception:
        log.exception("replay_failed")
        yield Failure("the replay failed; the gateway's log says why")


def _build_replay(body: ReplayRequest, settings: Settings) -> Replay:
    try:
        policy = body.policy if body.config is None else policy_in(body.config)
    except (ConfigError, InvalidInput) as error:
        raise Problem("invalid_policy", str(error)) from None
    if policy is not None:
        policy = settings.checked(policy)
    vet = partial(_check_functions, settings.config)
    try:
        return Replay(policy, account=body.account, since=body.since, until=body.until, vet=vet)
    except CannotReplay as error:
        raise Problem("invalid_request", str(error)) from None


def _check_functions(config: Config, stored: Policy) -> None:
    try:
        with_functions(stored, config.named_function)
    except InvalidInput as error:
        raise CannotReplay(f"in a stored policy, {error}, or use `ordergate replay`") from None
