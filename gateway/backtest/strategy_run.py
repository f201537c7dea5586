"""Backtests a strategy. Signals come from whole arrays, and the core is entered only where something can happen."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from math import prod

import numpy as np
from msgspec.structs import replace

from contracts.backtests import Report
from contracts.bars import length_of
from contracts.corporate_actions import CorporateAction
from contracts.market import Quote
from contracts.problems import Problem
from contracts.strategies import Strategy, StrategyRecord
from gateway.backtest.curve import MOST_POINTS
from gateway.backtest.quiet_bars import Quiet
from gateway.backtest.raw_bars import fitted
from gateway.backtest.run import AUTHOR, Run, time_of
from gateway.config import Policy
from gateway.config.calendars import next_open
from gateway.core.bar_quotes import walk
from gateway.core.signals import Evaluation, calendar_of, holds, take_signal, why_no_entry
from gateway.core.strategies import activate, add_strategy
from gateway.risk.limits.market import is_closed
from gateway.strategies.bar_checks import require_fit
from gateway.strategies.bars import Bars, exact
from gateway.strategies.signals import Signals, day_starts
from gateway.strategies.split_bars import restated
from gateway.strategies.splits import values_after_split

Progress = Callable[[int, int], None]
"""Told the bars that are done, and their total. It may raise to end the run."""
_FIRST_SEARCH = 64
_STEPS_A_REPORT = 200


def backtest_strategy(
    policy: Policy,
    account: str,
    strategy: Strategy,
    bars: Bars,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    progress: Progress = lambda _done, _total: None,
    every_bar: bool = False,
    actions: Sequence[CorporateAction] = (),
) -> Report:
    """Trades the bars that begin in [since, until). Earlier ones only warm the indicators up.

    With `every_bar` no bar is passed over, which gives the same report more slowly. With `actions` the bars are raw.
    """
    bars = bars[: bars.index_of(until)] if until else bars
    if (first := bars.index_of(since) if since else 0) == len(bars):
        raise Problem("invalid_request", f"there are no {strategy.timeframe} bars of {strategy.ticker} in that period")
    require_fit(strategy, bars)
    own = [it for it in fitted(actions, strategy.ticker, bars) if it.ticker == strategy.ticker]
    own = [it for it in own if time_of(it) <= bars.time_of(-1)]
    return _StrategyRun(policy, account, strategy, bars, first, own, every_bar=every_bar).report(progress)


def _opening_of(run: Run, ticker: str, timeframe: str, start: datetime) -> datetime:
    """A daily bar is stamped at midnight, and its open trades when the market does."""
    policy = run.ledger.policy
    if is_closed(policy, run.name, ticker, start) and (calendar := calendar_of(policy, run.name, ticker)):
        return opens if (opens := next_open(calendar, start)) < start + length_of(timeframe) else start
    return start


class _StrategyRun:
    def __init__(
        self,
        policy: Policy,
        name: str,
        rule: Strategy,
        bars: Bars,
        first: int,
        actions: list[CorporateAction],
        *,
        every_bar: bool,
    ) -> None:
        self._rule, self._bars, self._first, self._every_bar = rule, bars, first, every_bar
        start, price = bars.time_of(first), exact(bars.open[first])
        self._run = run = Run(policy, name, start, {rule.ticker: Quote(price, price)}, actions)
        self._zone = run.ledger.settings(name).timezone
        self._splits = [(bars.index_of(time_of(it)), it.factor) for it in actions if it.ratio]
        # The rule's own numbers are in the shares of the first bar that is traded.
        self._signals = signals = Signals(rule, self._in_shares_of(first), self._zone)
        # Each is true on the bar after its signal.
        self._enters, self._exits = (np.concatenate(([False], it[:-1])) for it in (signals.enters, signals.exits))
        self._enters[first] = False
        self._id = run.run(add_strategy, name, rule, AUTHOR).id
        run.run(activate, self._id, AUTHOR, start - length_of(rule.timeframe))
        self._skipped = Counter[str]()
        self._quiet = quiet = Quiet(run, rule.ticker)
        self._books = [(first, quiet.base, quiet.quantity)]
        """From each of these bars on: the equity at a price of 0, and the position."""
        self._unseen = first
        """The first bar whose prices the core has not been given."""

    @property
    def _record(self) -> StrategyRecord:
        return self._run.account.strategies[self._id]

    def _in_shares_of(self, at: int) -> Bars:
        bars = self._bars
        for start, ratio in self._splits:
            bars = restated(bars, 0, start, ratio) if start <= at else restated(bars, start, len(bars), 1 / ratio)
        return bars

    def _values_for(self, at: int) -> dict[str, float]:
        """Of the bar before, in this one's shares."""
        values = self._signals.values_at(at - 1)
        ratio = prod((it for start, it in self._splits if self._first < start <= at), start=Fraction(1))
        return values if ratio == 1 else values_after_split(values, ratio)

    def report(self, progress: Progress) -> Report:
        total, at, steps = len(self._bars), self._first, 0
        while (at := self._next_bar(at)) < total:
            self._step(at)
            at, steps = at + 1, steps + 1
            if steps % _STEPS_A_REPORT == 0:
                progress(at - self._first, total - self._first)
        self._catch_up(total)
        self._move_to(total - 1)
        self._quote(exact(self._bars.close[-1]))
        self._draw()
        progress(total - self._first, total - self._first)
        return replace(self._run.report(), strategy=self._rule, skipped=dict(self._skipped))

    def _is_watched(self) -> bool:
        """Whether anything waits that time alone, or any price, could set going."""
        account = self._run.account
        is_ex_dividend = account.marks and account.marks.ex_dividends
        return (
            self._every_bar
            or bool(account.orders or is_ex_dividend)
            or any(it.held_by for it in account.exits.values())
        )

    def _is_exiting(self) -> bool:
        return self._record.is_exiting and holds(self._run.ledger, self._record)

    def _next_bar(self, at: int) -> int:
        """The first, from `at` on, that opens after a signal, reaches a level or begins a new period."""
        if self._is_watched() or self._is_exiting():
            return at
        bars, quiet, length = self._bars, self._quiet, _FIRST_SEARCH
        signals = self._exits if holds(self._run.ledger, self._record) else self._enters
        last = bars.index_of(quiet.until) if quiet.until else len(bars)
        if schedule := self._run.schedule:
            last = min(last, bars.index_of(time_of(schedule[0])))
        while at < last:
            end = min(at + length, last)
            found, eventful = signals[at:end], quiet.eventful(bars, self._unseen, end)
            found = found if eventful is None else found | eventful[at - self._unseen :]
            if found[offset := int(found.argmax())]:
                return at + offset
            at, length = end, 2 * length
        return at

    def _step(self, at: int) -> None:
        run, bars = self._run, self._bars
        self._catch_up(at)
        if has_actions := bool(run.schedule and time_of(run.schedule[0]) <= bars.time_of(at)):
            self._move_to(at - 1)
            self._quote(exact(bars.close[at - 1]))
            run.take_actions(bars.time_of(at))
            self._note_books(at)
        self._move_to(at)
        is_flat = not holds(run.ledger, self._record)
        is_due = self._is_entry_due(at) if is_flat else self._exits[at] or self._is_exiting()
        if is_due:
            self._quote(exact(bars.open[at]))
            exits, values = bool(self._exits[at]), self._values_for(at)
            evaluation = Evaluation(bars.time_of(at - 1), is_flat, exits, values)
            run.run(take_signal, run.name, self._id, evaluation)
            self._note_books(at)
        eventful = self._quiet.eventful(bars, at, at + 1)
        is_new_period = self._quiet.until and self._quiet.until <= run.now
        if self._is_watched() or is_new_period or has_actions or (eventful is not None and eventful[0]):
            walk(lambda: run.ledger, self._rule.ticker, bars.bar(at), self._quote)
            self._unseen = at + 1
            self._note_books(at)

    def _is_entry_due(self, at: int) -> bool:
        if not self._enters[at]:
            return False
        skip = why_no_entry(self._run.ledger, self._record, self._bars.time_of(at - 1), self._run.now)
        if skip and skip != "in_position":
            self._skipped[skip] += 1
        return not skip

    def _catch_up(self, at: int) -> None:
        """Leave the core as the bars before `at` would have: with their peak, and at their last price."""
        since, self._unseen, bars = self._unseen, at, self._bars
        if since < at and self._quiet.follows_prices:
            self._move_to(at - 1)
            self._quote(exact(bars.high[since:at].max() if self._quiet.sign > 0 else bars.low[since:at].min()))
            self._quote(exact(bars.close[at - 1]))
            self._quiet = Quiet(self._run, self._rule.ticker)

    def _quote(self, price: Decimal) -> None:
        self._run.take({self._rule.ticker: Quote(price, price)}, confirm=True)

    def _move_to(self, at: int) -> None:
        run = self._run
        time = _opening_of(run, self._rule.ticker, self._rule.timeframe, self._bars.time_of(at))
        if run.account.questions or run.account.orders:
            run.move_to(time)
        run.now = time

    def _note_books(self, at: int) -> None:
        self._quiet = Quiet(self._run, self._rule.ticker)
        self._books.append((at, self._quiet.base, self._quiet.quantity))

    def _draw(self) -> None:
        """Gives the curve only the closes that its statistics and its chart rest on."""
        run, bars = self._run, self._bars[self._first :]
        starts, base, quantity = np.array(self._books).T
        lengths = np.diff(starts.astype(np.int64), append=len(self._bars))
        equity = np.repeat(base, lengths) + np.repeat(quantity, lengths) * bars.close
        peaks = np.maximum(np.maximum.accumulate(equity), float(run.start_equity))
        trough = int(np.argmin(equity / peaks)) if run.start_equity > 0 else 0
        even = np.linspace(0, len(bars) - 1, min(len(bars), MOST_POINTS // 2)).astype(np.int64).tolist()
        day_ends = (at - 1 for at in day_starts(bars, self._zone) if at)
        for at in sorted({*even, *day_ends, trough, int(equity[: trough + 1].argmax())}):
            run.curve.add(bars.time_of(at), equity.item(at))
        bars = self._in_shares_of(len(self._bars))[self._first :]
        run.note_price(self._rule.ticker, bars.time_of(0), exact(bars.open[0]))
        for at in even:
            run.note_price(self._rule.ticker, bars.time_of(at), exact(bars.close[at]))
