"""Runs, counts and logs checks. Those of one turn of the event loop go through each step together."""

import asyncio

from msgspec import Struct

from contracts.actions import ContractRules
from contracts.amounts import to_json
from contracts.decisions import Decision
from gateway.core.records import Labels
from gateway.monitoring.labels import CHECK_ACCOUNT
from gateway.monitoring.metrics import Metrics
from gateway.monitoring.rejection_log import log_all_rejections
from gateway.monitoring.stats import Stats
from gateway.parsing.contract import check
from gateway.runtime.workers import is_simple, run_queued


class _Check(Struct, frozen=True):
    labels: Labels
    body: bytes
    rules: ContractRules
    decision: Decision | None
    """Of a large body, which a thread has read already."""
    answer: asyncio.Future[tuple[Decision, bytes]]


class Checker:
    """One step for many requests is a third quicker than every step for each, since its code stays in the cache."""

    def __init__(self, metrics: Metrics, stats: Stats) -> None:
        self._metrics = metrics
        self._stats = stats
        self._waiting: list[_Check] = []

    async def check(self, labels: Labels, body: bytes, rules: ContractRules) -> tuple[Decision, bytes]:
        """The decision and its JSON, once it is counted and logged."""
        decision = None if is_simple(body) else await run_queued(len(body), lambda: check(body, rules))
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._answer_all)
        self._waiting.append(it := _Check(labels, body, rules, decision, loop.create_future()))
        return await it.answer

    def _answer_all(self) -> None:
        checks, self._waiting = self._waiting, []
        self._answer([it for it in checks if not it.answer.cancelled()])

    def _answer(self, checks: list[_Check]) -> None:
        try:
            decisions = [it.decision or check(it.body, it.rules) for it in checks]
            replies = [to_json(it) for it in decisions]
            self._record(list(zip(checks, decisions, strict=True)))
        except Exception as error:
            if len(checks) == 1:
                checks[0].answer.set_exception(error)
            else:
                for it in checks:  # So that only the one at fault fails.
                    self._answer([it])
            return
        for it, decision, reply in zip(checks, decisions, replies, strict=True):
            it.answer.set_result((decision, reply))

    def _record(self, decided: list[tuple[_Check, Decision]]) -> None:
        for it, decision in decided:
            self._metrics.count(CHECK_ACCOUNT, decision, it.labels)
        for it, decision in decided:
            self._stats.count_check(it.labels, decision, it.body, it.rules)
        log_all_rejections((CHECK_ACCOUNT, decision) for _, decision in decided)
