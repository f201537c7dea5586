"""Counts and logs checks. Those of one turn of the event loop are done together, in one write."""

import asyncio

from contracts.actions import ContractRules
from contracts.decisions import Decision
from gateway.core.records import Labels
from gateway.monitoring.labels import CHECK_ACCOUNT
from gateway.monitoring.metrics import Metrics
from gateway.monitoring.rejection_log import log_all_rejections
from gateway.monitoring.stats import Stats


class CheckLog:
    def __init__(self, metrics: Metrics, stats: Stats) -> None:
        self._metrics = metrics
        self._stats = stats
        self._waiting: list[tuple[Labels, Decision, bytes, ContractRules]] = []

    def add(self, labels: Labels, decision: Decision, response: bytes, rules: ContractRules) -> None:
        """Record a check in the loop's next turn, which is before its reply goes out."""
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self._record)
        self._waiting.append((labels, decision, response, rules))

    def _record(self) -> None:
        checks, self._waiting = self._waiting, []
        for labels, decision, _, _ in checks:
            self._metrics.count(CHECK_ACCOUNT, decision, labels)
        for check in checks:
            self._stats.count_check(*check)
        log_all_rejections((CHECK_ACCOUNT, decision) for _, decision, _, _ in checks)
