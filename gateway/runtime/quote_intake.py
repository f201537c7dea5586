"""Lets requests with quotes share a command while they wait for the writer, so that a backlog costs less for each."""

import asyncio

from contracts.market import Quote
from contracts.problems import Problem
from contracts.views import QuotesTaken
from gateway.core.quotes import take_quotes, take_together
from gateway.core.transaction import Transaction
from gateway.runtime.writer import Writer

_MOST_QUOTES_SHARING = 500
_QUOTES_A_WEIGHT = 4


class _Group:
    def __init__(self, writer: Writer, first: dict[str, Quote]) -> None:
        self.requests, self.room = [first], _MOST_QUOTES_SHARING - len(first)
        self._has_run = False
        self.future = writer.run(self._take, weight=len(first) // _QUOTES_A_WEIGHT)

    def join(self, given: dict[str, Quote]) -> bool:
        if self._has_run or self.future.done() or self.room < (size := max(1, len(given))):
            return False
        self.requests.append(given)
        self.room -= size
        return True

    def _take(self, tx: Transaction) -> list[QuotesTaken | Problem]:
        self._has_run = True
        return take_together(tx, self.requests)


class QuoteIntake:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._last: _Group | None = None

    async def take(self, given: dict[str, Quote], *, confirm: bool = False) -> QuotesTaken:
        """Returns once the quotes, and the orders that they set off, are durable. It never waits for company."""
        if confirm:
            self._last = None  # No later quote may overtake it.
            weight = len(given) // _QUOTES_A_WEIGHT
            return await self._writer.run(lambda tx: take_quotes(tx, given, confirm=True), weight=weight)
        if self._last is None or not self._last.join(given):
            self._last = _Group(self._writer, given)
        place = len(self._last.requests) - 1
        # One caller that leaves must not cancel the others' answers.
        if isinstance(result := (await asyncio.shield(self._last.future))[place], Problem):
            raise result
        return result
