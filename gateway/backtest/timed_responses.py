"""Backtests a file of timed responses, on the quotes in its lines and on any bars."""

import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import takewhile
from math import prod
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from contracts.backtests import Report
from contracts.bars import Bar
from contracts.corporate_actions import CorporateAction
from contracts.findings import finding
from contracts.market import Quote
from contracts.problems import Problem
from gateway.backtest.responses import ResponseRun
from gateway.backtest.run import time_of
from gateway.config import Policy
from gateway.config.calendars import next_open
from gateway.config.convert import InvalidInput, convert, load_json
from gateway.config.quotes import QuoteTable, quotes_in
from gateway.config.values import Flag, Label, Moment, Name
from gateway.core.bar_quotes import opens_past_target, walk
from gateway.core.signals import calendar_of
from gateway.parsing.contract import check
from portfolio.ratios import new_price, new_quantity

if TYPE_CHECKING:
    from gateway.strategies.bars import Bars

_RESPONSE_KEYS = ("response", "text")
_SHORTEST_DAY = timedelta(hours=23)
_LONGEST_WAIT = timedelta(weeks=1)


class _Fields(Struct, frozen=True):
    time: Moment
    quotes: QuoteTable = {}
    bot: Name | None = None
    model: Label | None = None
    prompt: Label | None = None
    dialect: Label | None = None
    atomic: Flag = False


class Line(Struct, frozen=True):
    number: int
    fields: _Fields
    response: bytes | None
    """None on a line that only gives quotes."""


def is_timed(text: str) -> bool:
    """Whether it has a time and a response or quotes, as no strategy does. It need not be well formed."""
    return all(re.search(rf'(?<!\\)"(?:{keys})"\s*:', text) for keys in ("time", "response|text|quotes"))


def read_lines(text: str) -> list[Line]:
    """In order of time. Those of one time keep the file's order."""
    lines = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        try:
            lines += [_line(number, line)] if line.strip() else []
        except InvalidInput as error:
            raise InvalidInput(f"line {number}: {error}") from None
        except msgspec.DecodeError as error:
            raise InvalidInput(f"line {number}: {error}; write one JSON object on each line") from None
    return sorted(lines, key=lambda it: it.fields.time)


def _line(number: int, text: str) -> Line:
    # The response stays as it was written, with any repeated key and every digit.
    raw = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    given = [bytes(raw.pop(key)) for key in _RESPONSE_KEYS if key in raw]
    fields = convert({key: load_json(bytes(it)) for key, it in raw.items()}, _Fields)
    if len(given) > 1 or not (given or fields.quotes):
        raise InvalidInput('give one "response", or "quotes", or both')
    response = next(iter(given), None)
    return Line(
        number, fields, msgspec.json.decode(response).encode() if response and response[:1] == b'"' else response
    )


def tickers_in(policy: Policy, account: str, lines: list[Line]) -> set[str]:
    decisions = (check(it.response, policy.trading_rules(account, it.fields.dialect)) for it in lines if it.response)
    return {it.ticker for decision in decisions for it in decision.verdicts if it.ticker and it.status == "admitted"}


def backtest_responses(
    policy: Policy,
    account: str,
    lines: list[Line],
    bars: "Mapping[str, Bars]",
    progress: Callable[[int, int], None] = lambda _done, _total: None,
    actions: Sequence[CorporateAction] = (),
) -> Report:
    """Each response meets the limits at its own time. Its prices are its own quotes, or else the next bars' opens."""
    for ticker, it in bars.items() if actions else ():
        from gateway.backtest.raw_bars import fitted

        actions = fitted(actions, ticker, it)
    timeline, total, done = _Timeline(policy, account, bars, actions), len(lines) + sum(map(len, bars.values())), 0
    for line in (*lines, None):
        # Its model may have seen any part of a bar that had opened.
        while count := timeline.take_next_bars(line.fields.time if line else None):
            progress(done := done + count, total)
        if line:
            timeline.take_line(line)
            progress(done := done + 1, total)
    return timeline.report()


def _opening(bars: "Bars", calendar: str | None) -> Iterator[tuple[datetime, Bar]]:
    """Each bar, with when its open traded. A daily one is stamped at midnight, and opens with its market."""
    is_daily = len(bars) > 1 and (bars.time[1:] - bars.time[:-1]).min() >= _SHORTEST_DAY.total_seconds()
    for bar in map(bars.bar, range(len(bars))):
        opens = next_open(calendar, bar.time) if calendar and is_daily else bar.time
        yield opens if opens < bar.time + _SHORTEST_DAY else bar.time, bar


class _Timeline:
    def __init__(
        self, policy: Policy, account: str, bars: "Mapping[str, Bars]", actions: Sequence[CorporateAction]
    ) -> None:
        self._actions = actions
        if ticker := min(bars.keys() & policy.in_subunits.keys(), default=None):
            unit = policy.in_subunits[ticker].quoted_in
            why = finding("quoted_in_subunits", ticker=ticker, unit=unit, what="bars")
            raise Problem("invalid_request", f'{why.message}; use an account with currency = "{unit}"')
        self._policy, self._account, self._unpriced = policy, account, 0
        self._run: ResponseRun | None = None
        self._later = {ticker: _opening(it, calendar_of(policy, account, ticker)) for ticker, it in bars.items()}
        self._next = {ticker: first for ticker, it in self._later.items() if (first := next(it, None))}

    def take_line(self, line: Line) -> None:
        it, aliases = line.fields, self._policy.aliases
        own = {aliases.get(ticker, ticker) for ticker in it.quotes}
        opens = {
            ticker: self._open_as_of(it.time, ticker)
            for ticker, (time, _) in self._next.items()
            if line.response is not None and ticker not in own and time <= it.time + _LONGEST_WAIT
        }
        unpriced = self._later.keys() - own - opens.keys()
        try:
            given = quotes_in(it.quotes)
            if unpriced and unpriced & tickers_in(self._policy, self._account, [line]):
                self._unpriced += 1
                if given:
                    self._at(it.time, given, confirm=False)
                return
            if opens:
                if self._actions:
                    self._pay_ahead(self._at(it.time, {}, confirm=True, first=given | opens), opens)
                self._at(it.time, opens, confirm=True, first=given)
            run = self._at(it.time, given, confirm=False)
            if line.response is not None:
                run.submit(line.response, (it.bot, it.model, it.prompt), it.dialect, atomic=it.atomic)
        except Problem as problem:
            raise Problem(problem.code, f"line {line.number}: {problem.detail}") from None

    def _open_as_of(self, time: datetime, ticker: str) -> Quote:
        """The next bar's open, in the shares that a response of `time` means."""
        opens, bar = self._next[ticker]
        splits = (it.factor for it in self._actions if it.ticker == ticker and time < time_of(it) <= opens)
        ratio = prod(splits, start=Fraction(1))
        price = bar.open if ratio == 1 else new_price(bar.open, 1 / ratio)
        return Quote(price, price)

    def _pay_ahead(self, run: ResponseRun, tickers: Container[str]) -> None:
        """An order that fills at an ex-date's open comes after its dividend, however early it was written."""
        ratios: dict[str, Fraction] = {}
        for it in list(takewhile(lambda it: time_of(it) <= run.now + _LONGEST_WAIT, run.schedule)):
            if (ticker := it.ticker or "") not in tickers or time_of(it) > self._next[ticker][0]:
                continue
            ratios[ticker] = ratios.get(ticker, 1) * it.factor
            if it.per_share:
                run.schedule.remove(it)
                run.schedule.appendleft(
                    replace(it, effective=run.now, per_share=new_quantity(it.per_share, ratios[ticker]))
                )
        run.take_actions(run.now)

    def take_next_bars(self, before: datetime | None) -> int:
        """Those that open next, if that is before `before`. Returns how many."""
        time = min((time for time, _ in self._next.values()), default=None)
        if time is None or (before and time >= before):
            return 0
        bars = {ticker: bar for ticker, (opens, bar) in self._next.items() if opens == time}
        if self._run:
            self._run.take_actions(time)
        ledger = self._run and self._run.ledger
        usable = {it: bar for it, bar in bars.items() if not (ledger and opens_past_target(ledger, it, bar))}
        run = self._at(time, {ticker: Quote(it.open, it.open) for ticker, it in usable.items()}, confirm=True)
        for ticker, bar in bars.items():
            # The rest of a bar matters only to a position or an order.
            if run.account.portfolio.quantity(ticker) or run.account.orders:
                self._walk(run, ticker, bar)
            del self._next[ticker]
            if following := next(self._later[ticker], None):
                self._next[ticker] = following
        run.at(time, {ticker: Quote(it.close, it.close) for ticker, it in bars.items()}, confirm=True)
        return len(bars)

    def _at(
        self, time: datetime, quotes: dict[str, Quote], *, confirm: bool, first: Mapping[str, Quote] = {}
    ) -> ResponseRun:
        """`first` has more quotes to value the opening positions at."""
        self._run = self._run or ResponseRun(self._policy, self._account, time, {**first, **quotes}, self._actions)
        self._run.at(time, quotes, confirm=confirm)
        return self._run

    def _walk(self, run: ResponseRun, ticker: str, bar: Bar) -> None:
        def quote(price: Decimal) -> None:
            run.take({ticker: Quote(price, price)}, confirm=True)

        walk(lambda: run.ledger, ticker, bar, quote)

    def report(self) -> Report:
        if self._run is None:
            raise Problem("invalid_request", "there are no responses or bars in that period")
        report = self._run.report()
        return replace(report, skipped={"no_next_bar": self._unpriced}) if self._unpriced else report
