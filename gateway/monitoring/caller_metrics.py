"""Counts verdicts by bot, model and prompt. Callers choose those names, so the number of series is capped."""

from prometheus_client.core import CounterMetricFamily, Metric

from gateway.core.records import Labels
from gateway.monitoring.labels import verdict_statuses

MOST_CALLERS = 500
MOST_FOR_ONE_BOT = 50
"""So that a bot which puts a timestamp in its `prompt` cannot crowd out the others."""

_NOT_GIVEN = "_none"
_OVERFLOW = "_other"
_Caller = tuple[str, str, str, str]
"""An account, a bot, a model and a prompt."""


class Callers:
    def __init__(self) -> None:
        self._tallies: dict[_Caller, dict[str, int]] = {}
        self._kept_by_bot: dict[tuple[str, str], int] = {}
        self._room = MOST_CALLERS

    def tally(self, account: str, labels: Labels) -> dict[str, int]:
        """The counts, by status, that this caller's verdicts add to."""
        caller = account, labels.bot or _NOT_GIVEN, labels.model or _NOT_GIVEN, labels.prompt or _NOT_GIVEN
        return self._tallies.get(caller) or self._add_caller(caller)

    def overflow(self, account: str) -> dict[str, int]:
        """The account's counts for callers past the cap, so that no verdict goes uncounted."""
        caller = account, _OVERFLOW, _OVERFLOW, _OVERFLOW
        return self._tallies.get(caller) or self._start(caller)

    def family(self) -> Metric:
        family = CounterMetricFamily(
            "ordergate_caller_verdicts",
            f"Verdicts and refused responses, by the caller's labels. Names past the cap count as {_OVERFLOW}.",
            labels=("account", "bot", "model", "prompt", "status"),
        )
        for caller, tally in self._tallies.copy().items():
            for status, count in tally.items():
                family.add_metric((*caller, status), count)
        return family

    def _add_caller(self, caller: _Caller) -> dict[str, int]:
        account, bot = sender = caller[:2]
        kept = self._kept_by_bot.get(sender, 0)
        if kept >= MOST_FOR_ONE_BOT:
            caller = account, bot, _OVERFLOW, _OVERFLOW
            if tally := self._tallies.get(caller):
                return tally
        if not self._room:
            return self.overflow(account)
        self._room -= 1
        self._kept_by_bot[sender] = kept + 1
        return self._start(caller)

    def _start(self, caller: _Caller) -> dict[str, int]:
        tally = self._tallies[caller] = dict.fromkeys((*verdict_statuses(caller[0]), "refused"), 0)
        return tally
