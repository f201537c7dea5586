"""Asks a broker for corporate actions: every few minutes, and before a quote that a split could explain is taken."""

import asyncio
from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from decimal import Decimal

import structlog

from contracts.market import Quote
from executors.protocol import BrokerError
from gateway.core.announcements import take_announced, take_done
from gateway.core.transaction import Transaction
from gateway.runtime.broker_connection import BrokerConnection
from portfolio.ratios import VISIBLE, move_factor

log = structlog.get_logger()

_EVERY, _RETRY = timedelta(minutes=5), timedelta(seconds=5)
_AHEAD = timedelta(days=7)
# An entry can come late, and a weekend can lie between.
_LOOK_BACK, _FURTHEST_BACK = timedelta(days=4), timedelta(days=365)
_LARGE_MOVE = Decimal("1.04")
_CHECK_SECONDS = 2
# After this, quotes are taken as they come: stops that never fire are the greater danger.
_LONGEST_HOLD = timedelta(minutes=1)


class Announcements:
    def __init__(self, connection: BrokerConnection) -> None:
        self.has_asked = not connection.lists_actions
        self._connection = connection
        ledger, now = connection.engine.ledger, connection.engine.clock()
        quotes = map(ledger.quotes.get, filter(connection.may_have_actions, connection.tickers))
        self._quoted_until = max(max((it.time for it in quotes if it and it.time), default=now), now - _FURTHEST_BACK)
        """Whatever happened while the gateway was down came after this."""
        self._covered: set[str] = set()
        self._previous: dict[str, Quote] = {}
        self._failing_since: datetime | None = None
        self._refusals: dict[str, str] = {}

    async def poll(self) -> None:
        started, tickers = self._connection.engine.clock(), self._connection.followed
        try:
            is_read = await self._read(tickers)
        finally:
            self.has_asked = True
        if is_read:
            self._covered, self._quoted_until, self._failing_since = set(tickers), started, None
        await asyncio.sleep((_EVERY if is_read else _RETRY).total_seconds())

    async def check(self, tickers: Collection[str]) -> bool:
        """Ask about these now, without holding up a stop for long. False if there was no answer."""
        try:
            return not self._connection.lists_actions or await asyncio.wait_for(self._read(tickers), _CHECK_SECONDS)
        except TimeoutError:
            return False

    async def cleared(self, quotes: dict[str, Quote]) -> dict[str, Quote]:
        """`quotes`, once any split behind them is known. Without an answer, a first quote or a jump waits."""
        if not self._connection.lists_actions:
            return quotes
        now = self._connection.engine.clock()
        has_given_up = self._failing_since is not None and abs(now - self._failing_since) >= _LONGEST_HOLD
        unsafe = {it for it in quotes if not has_given_up and self._is_unsafe(it, quotes[it])}
        doubtful = unsafe.union(ticker for ticker, it in quotes.items() if self._may_be_split(ticker, it))
        if not doubtful or await self.check(sorted(doubtful)):
            self._covered |= doubtful.intersection(self._connection.followed)
        elif waiting := {it for it in unsafe if self._connection.may_have_actions(it)}:
            self._failing_since = self._failing_since or now
            quotes = {ticker: it for ticker, it in quotes.items() if ticker not in waiting}
        self._previous = quotes
        return quotes

    def _before(self, ticker: str) -> Quote | None:
        return self._previous.get(ticker) or self._connection.engine.ledger.quotes.get(ticker)

    def _is_unsafe(self, ticker: str, quote: Quote) -> bool:
        before = self._before(ticker)
        return ticker not in self._covered or (before is not None and move_factor(before.mid, quote.mid) >= VISIBLE)

    def _may_be_split(self, ticker: str, quote: Quote) -> bool:
        """Whether it has moved far, or is the first to reach an exit, as one after the smallest split can be."""
        if (before := self._before(ticker)) is None:
            return False
        accounts = self._connection.engine.ledger.accounts.values()
        exits = (it for account in accounts for it in account.exits.values() if it.ticker == ticker)
        is_large = move_factor(before.mid, quote.mid) >= _LARGE_MOVE
        return is_large or any(it.trigger_at(quote) and not it.trigger_at(before) for it in exits)

    async def _read(self, tickers: Collection[str]) -> bool:
        """Either listing may fail by itself. What was announced goes first, since only that can be applied."""
        connection, now = self._connection, self._connection.engine.clock()
        if not (tickers := {it for it in tickers if connection.may_have_actions(it)}):
            return True
        since, by = min(self._quoted_until, now) - _LOOK_BACK, f"the broker of {connection.name}"
        announced, done = await asyncio.gather(
            connection.announced_actions(tickers, since, now + _AHEAD),
            connection.account_actions(since),
            return_exceptions=True,
        )
        for answer in announced, done:
            if isinstance(answer, BaseException) and not isinstance(answer, BrokerError):
                raise answer
        if isinstance(listed := announced, list):
            await self._commit(lambda tx: take_announced(tx, by, tickers, listed))
        if isinstance(happened := done, list):
            await self._commit(lambda tx: take_done(tx, by, happened))
        return isinstance(announced, list)

    async def _commit(self, command: Callable[[Transaction], dict[str, str]]) -> None:
        engine = self._connection.engine
        # A trial first, so that a listing without news leaves the store alone.
        refusals = command(trial := Transaction(engine.ledger, engine.clock()))
        if trial.changes:
            await engine.run(command, urgent=True)
        for id in refusals.keys() - self._refusals.keys():
            log.warning("corporate_action_refused", account=self._connection.name, id=id, error=refusals[id])
        self._refusals = refusals or self._refusals
