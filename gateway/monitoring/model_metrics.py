"""Counts calls to a model, their tokens, and how repair loops end."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client.core import Metric

from contracts.loop import Loop, LoopState, ReaderName, StepName
from gateway.llm.client import Completion
from gateway.monitoring.counters import Counter

_STEPS = get_args(StepName) + get_args(ReaderName)


class ModelMetrics:
    def __init__(self) -> None:
        self._calls = Counter("ordergate_model_calls", "Logical calls to a model.", "account", "step", "status")
        self._requests = Counter("ordergate_model_http_requests", "HTTP requests to a model.", "account", "step")
        self._tokens = Counter("ordergate_model_tokens", "Tokens that the provider reported.", "account", "kind")
        self._loops = Counter("ordergate_loops", "Repair loops ended.", "account", "state")

    def count_call(self, account: str, call: Completion) -> None:
        self._calls[account, call.step, "failed" if call.body is None else "answered"] += 1
        self._requests[account, call.step] += call.http_requests
        self._tokens[account, "prompt"] += call.tokens.prompt
        self._tokens[account, "completion"] += call.tokens.completion

    def count_loop(self, account: str, loop: Loop) -> None:
        self._loops[account, "other_tools" if loop.ended == "other_tools" else loop.state] += 1

    def start(self, account: str) -> None:
        self._calls.start(account, ((step, status) for step in _STEPS for status in ("answered", "failed")))
        self._requests.start(account, _STEPS)
        self._tokens.start(account, ("prompt", "completion"))
        self._loops.start(account, (*get_args(LoopState), "other_tools"))

    def families(self) -> Iterator[Metric]:
        return (counter.family() for counter in (self._calls, self._requests, self._tokens, self._loops))
