"""Counts by bot, model and prompt. Callers choose those names, so the number of series is capped."""

from collections.abc import Callable, Iterable

from prometheus_client.core import CounterMetricFamily, Metric

from gateway.core.records import Labels

MOST_CALLERS = 500
MOST_FOR_ONE_BOT = 50
"""So that a bot which puts a timestamp in its `prompt` cannot crowd out the others."""

_NOT_GIVEN = "_none"
_OVERFLOW = "_other"
_Caller = tuple[str, str, str, str]
"""An account, a bot, a model and a prompt."""


class Callers:
    def __init__(self, name: str, help: str, label: str, values: Callable[[str], Iterable[str]]) -> None:
        """`values` gives, for an account, every value of the last `label`."""
        self._name, self._help, self._label, self._values = name, help, label, values
        self._tallies: dict[_Caller, dict[str, int]] = {}
        self._kept_by_bot: dict[tuple[str, str], int] = {}
        self._room = MOST_CALLERS

    def tally(self, account: str, labels: Labels) -> dict[str, int]:
        """This caller's counts, by the last label."""
        caller = account, labels.bot or _NOT_GIVEN, labels.model or _NOT_GIVEN, labels.prompt or _NOT_GIVEN
        return self._tallies.get(caller) or self._add_caller(caller)

    def overflow(self, account: str) -> dict[str, int]:
        """The account's counts for callers past the cap, so that no verdict goes uncounted."""
        caller = account, _OVERFLOW, _OVERFLOW, _OVERFLOW
        return self._tallies.get(caller) or self._start(caller)

    def family(self) -> Metric:
        family = CounterMetricFamily(
            self._name,
            f"{self._help}, by the caller's labels. Names past the cap count as {_OVERFLOW}.",
            labels=("account", "bot", "model", "prompt", self._label),
        )
        for caller, tally in self._tallies.copy().items():
            for value, count in tally.items():
                family.add_metric((*caller, value), count)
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
        tally = self._tallies[caller] = dict.fromkeys(self._values(caller[0]), 0)
        return tally
