"""Calls a model within one request's budget: retries failures, counts usage, and stops at the deadline."""

import asyncio
import random
from asyncio import sleep
from collections.abc import Callable, Mapping
from typing import Any, Literal

from msgspec import Struct

from contracts.amounts import to_json_with_numbers
from contracts.loop import Tokens
from contracts.problems import Problem
from gateway.config.model import Budget
from gateway.llm import replies
from gateway.llm.transport import RequestFailed, Transport

Failure = Literal["max_calls", "deadline", "caller_left", "model_failed"]

MOST_REQUESTS = 4
"""The most HTTP requests for one call, retries included."""
_FIRST_PAUSE_SECONDS = 0.25
_WATCH_SECONDS = 0.05
_NEVER_PASSED_ON = ("n", "stream", "stream_options")


class Completion(Struct):
    """The result of one call and its retries. It has a `body` or a `failure`."""

    step: str
    model: str
    body: bytes | None = None
    """The provider's reply, byte for byte."""
    failure: Failure | None = None
    errors: list[str] = []
    http_requests: int = 0
    tokens: Tokens = Tokens()
    seconds: float = 0.0


class BudgetedClient:
    """Makes one request's calls to the model, and tracks what they spend. Calls may run concurrently."""

    def __init__(
        self,
        transport: Transport,
        budget: Budget,
        clock: Callable[[], float],
        caller_left: Callable[[], bool],
        on_call: Callable[[Completion], None],
    ) -> None:
        self.settings = transport.settings
        self.budget = budget
        self.caller_left = caller_left
        self.calls = 0
        self.http_requests = 0
        self.tokens = Tokens()
        self._transport = transport
        self._clock = clock
        self._on_call = on_call
        self._began = clock()

    @property
    def seconds(self) -> float:
        return self._clock() - self._began

    def shortfall(self, calls: int = 1, seconds: float = 0.0) -> Failure | None:
        """Why the budget does not allow `calls` more calls that take `seconds`. None if it does."""
        if self.caller_left():
            return "caller_left"
        if self.calls + calls > self.budget.max_calls:
            return "max_calls"
        return "deadline" if self.seconds + seconds >= self.budget.seconds else None

    async def call(self, step: str, messages: list[dict[str, Any]], parameters: Mapping[str, Any]) -> Completion:
        """`step` labels metrics, so it comes from a fixed set. `parameters` may name another `model`."""
        fields = {name: value for name, value in parameters.items() if name not in _NEVER_PASSED_ON}
        model = fields.get("model") or self.settings.name
        completion = Completion(step, str(model), failure=self.shortfall())
        request = encode_request(fields | {"model": model, "messages": messages})
        if completion.failure:
            return completion
        self.calls += 1
        began = self._clock()
        try:
            await self._until_deadline(request, completion)
        finally:
            completion.seconds = self._clock() - began
            self.http_requests += completion.http_requests
            self.tokens += completion.tokens
            self._on_call(completion)
        return completion

    async def _until_deadline(self, request: bytes, completion: Completion) -> None:
        try:
            async with asyncio.timeout(self.budget.seconds - self.seconds) as limit:
                watcher = asyncio.create_task(self._watch_caller(limit))
                try:
                    await self._with_retries(request, completion)
                finally:
                    watcher.cancel()
        except TimeoutError:
            left = self.caller_left()
            completion.failure = "caller_left" if left else "deadline"
            completion.errors.append("cut off when the caller left" if left else "cut off at the deadline")

    async def _watch_caller(self, limit: asyncio.Timeout) -> None:
        # The server gives no signal for a lost connection, so there is no event to wait on.
        while not self.caller_left():  # noqa: ASYNC110
            await asyncio.sleep(_WATCH_SECONDS)
        if not limit.expired():
            limit.reschedule(0)

    async def _with_retries(self, request: bytes, completion: Completion) -> None:
        for earlier in range(MOST_REQUESTS):
            completion.http_requests += 1
            try:
                completion.body = await self._transport.send(completion.step, request)
            except RequestFailed as failed:
                completion.errors.append(str(failed))
                pause = failed.wait + _FIRST_PAUSE_SECONDS * 2**earlier * random.uniform(0.5, 1)
                if not failed.transient or completion.http_requests == MOST_REQUESTS or self.shortfall(0, pause):
                    break
                await sleep(pause)
            else:
                completion.tokens = replies.tokens_in(completion.body)
                return
        completion.failure = "caller_left" if self.caller_left() else "model_failed"


def encode_request(fields: dict[str, Any]) -> bytes:
    try:
        return to_json_with_numbers(fields)
    except (UnicodeEncodeError, RecursionError):
        raise Problem("invalid_request", "the request holds half a surrogate pair, or nests too deep") from None
