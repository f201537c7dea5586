"""Fires every exit at once, and compares the cost of ten times as many: `python -m benchmarks.crash`.

Each run is a new server. One request takes every price from 100 to 80, through each stop and the daily loss limit.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from uuid import uuid4

from benchmarks.report import HEADER, Row, duration
from benchmarks.usage import cpu_seconds
from tests.executors.alpaca import Alpaca
from tests.executors.binance import Binance
from tests.executors.standin import KEYS
from tests.harness import Gateway, buy, eventually, outcomes

_TIMES, _MOST_RATIO = 10, 12
_BEFORE, _STOP, _AFTER, _QUANTITY = Decimal(100), 95, Decimal(80), 10
_ORDERS_AT_ONCE = 100
_LONGEST_SECONDS = 300
_LIMITS = """[limits]
max_daily_loss_pct = "5"
max_drawdown_pct = "10"
max_order_notional = "50000"
max_quote_age = "10m"
price_collar_pct = "5"
"""
# Quotes are pushed, so the broker is asked for them only at the start.
_AT_A_BROKER = 'quotes_every = "1h"'


class Case(NamedTuple):
    name: str
    exits: int
    """In the larger run."""
    each: int | None = None
    """The exits in each account, where there are several accounts."""
    is_one_ticker: bool = False
    kind: str = "cash"
    broker: Callable[[], Any] | None = None


# An account holds at most 2,000 exits, and Alpaca takes 200 requests a minute from one.
_CASES = {
    "paper": Case("Paper, one account, a ticker for each exit", 2000),
    "paper-one-ticker": Case("Paper, one account, one ticker", 2000, is_one_ticker=True),
    "paper-margin": Case("Paper, one margin account", 2000, kind="margin"),
    "paper-accounts": Case("Paper, accounts of 40 exits", 2000, each=40),
    "alpaca": Case("Alpaca, one account", 150, broker=Alpaca),
    "alpaca-accounts": Case("Alpaca, accounts of 100 exits", 2000, each=100, broker=Alpaca),
    "binance": Case("Binance, one account, one ticker", 2000, is_one_ticker=True, broker=Binance),
}


class Cost(NamedTuple):
    cpu: float
    wall: float


class Crash:
    def __init__(self, case: Case, exits: int, stack: ExitStack) -> None:
        self.case, each = case, case.each or exits
        self.names = [f"a{it}" for it in range(exits // each)]
        self.tickers = ["BTC-USD"] * each if case.is_one_ticker else [f"T{it}" for it in range(each)]
        """Of each account's exits."""
        self.venues = [stack.enter_context(case.broker()) for _ in self.names] if case.broker else []
        self.set_brokers_prices(_BEFORE)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.gateway = stack.enter_context(Gateway(folder, "".join(self.open_accounts()), env=os.environ | KEYS))

    def open_accounts(self) -> Iterator[str]:
        """Yields the configuration. Alpaca's accounts hold their shares already, as buys would use up its limit."""
        yield _LIMITS + "[instruments]\n" + "".join(f'"{it}".step = "1"\n' for it in dict.fromkeys(self.tickers))
        cash = len(self.tickers) * _QUANTITY * _BEFORE * Decimal("1.25")
        for name, venue in zip(self.names, self.venues or [None] * len(self.names), strict=True):
            if venue is None:
                yield f'[accounts.{name}]\ncash = "{cash}"\nkind = "{self.case.kind}"\n'
                continue
            holds = isinstance(venue, Alpaca)
            venue.cash = Decimal(1000) if holds else cash
            venue.positions = dict.fromkeys(self.tickers, Decimal(_QUANTITY)) if holds else {"BTC/USD": Decimal(0)}
            yield venue.account(name, settings=_AT_A_BROKER)

    def set_brokers_prices(self, price: Decimal) -> None:
        for venue in self.venues:
            venue.prices |= {it.replace("-", "/"): (price, price) for it in self.tickers}

    def quote(self, price: Decimal) -> None:
        response = self.gateway.call("PUT", "/v1/quotes", dict.fromkeys(self.tickers, str(price)))
        assert response.status == 200 and not response.body["outdated"], response.body

    def arm(self) -> None:
        self.quote(_BEFORE)
        for name in self.names:
            if self.venues:
                eventually(lambda name=name: self.gateway.get(f"/v1/accounts/{name}/portfolio")["cash"] != "0")
            for first in range(0, len(self.tickers), _ORDERS_AT_ONCE):
                actions = list(map(self.action, self.tickers[first : first + _ORDERS_AT_ONCE]))
                # A batch has only one such order for a ticker.
                for batch in ([it] for it in actions) if self.case.is_one_ticker else [actions]:
                    decision = self.gateway.submit(*batch, account=name, key=uuid4().hex)
                    assert set(outcomes(decision)) == {"admitted"}, decision["verdicts"][-1]
                eventually(self.is_quiet, _LONGEST_SECONDS)
            assert len(self.gateway.get(f"/v1/accounts/{name}/portfolio")["exits"]) == len(self.tickers)

    def action(self, ticker: str) -> dict[str, object]:
        if self.case.broker is Alpaca:
            return {"ticker": ticker, "action": "set_exits", "stop_loss": _STOP}
        return buy(ticker, quantity=_QUANTITY, stop_loss=_STOP)

    def is_quiet(self) -> bool:
        return not any(it["open_orders"] for it in self.gateway.get("/v1/accounts")["accounts"])

    def measure(self) -> Cost:
        """From the quote until the last fill is booked."""
        self.set_brokers_prices(_AFTER)
        pid, wanted = self.gateway.process.pid, [len(it.orders) + len(self.tickers) for it in self.venues]
        cpu, began = cpu_seconds(pid), time.monotonic()
        self.quote(_AFTER)
        if self.venues:
            # The gateway is asked only at the end, so that the asking is no part of its cost.
            pairs = list(zip(self.venues, wanted, strict=True))
            eventually(lambda: all(len(venue.orders) >= count for venue, count in pairs), _LONGEST_SECONDS)
            eventually(self.is_quiet)
        return Cost(cpu_seconds(pid) - cpu, time.monotonic() - began)

    def check(self) -> None:
        # One whose order waits for longer than `intent_ttl`, as on a slow machine, fires again.
        fired = {it["exit"] for it in self.gateway.logs() if it["event"] == "exit_fired"}
        assert len(fired) == len(self.names) * len(self.tickers), f"{len(fired)} exits fired"
        for name in self.names:
            portfolio = self.gateway.get(f"/v1/accounts/{name}/portfolio")
            assert not (portfolio["positions"] or portfolio["exits"]), f"{name} has not sold everything"
        states = {it["state"] for it in self.gateway.get("/v1/accounts")["accounts"]}
        assert states == {"reducing"}, "a loss limit did not trip"
        for venue in self.venues:
            assert sum(it.side == "sell" for it in venue.orders) == len(self.tickers)
            assert not any(venue.positions.values())


def _cost(case: Case, exits: int) -> Cost:
    with ExitStack() as stack:
        crash = Crash(case, exits, stack)
        crash.arm()
        cost = crash.measure()
        crash.check()
    return cost


def _rows(case: Case, runs: int) -> Iterator[Row]:
    few = case.exits // _TIMES
    small, large = zip(*((_cost(case, few), _cost(case, case.exits)) for _ in range(runs)), strict=True)
    # CCXT spaces Binance's requests out, and that sets the wall time.
    for measure in ("cpu",) if case.broker is Binance else Cost._fields:
        less, more = (median(getattr(it, measure) for it in costs) for costs in (small, large))
        work = f"{case.name}: {case.exits:,} exits, {'server CPU' if measure == 'cpu' else 'wall time'}"
        ratio = more / less
        yield Row(work, duration(more), f"{few} exits", duration(less), f"{ratio:.1f}x", "12x", ratio <= _MOST_RATIO)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="of each size; the median counts")
    parser.add_argument("--case", action="append", choices=_CASES, help="left out, all of them")
    given, is_met = parser.parse_args(), True
    print(HEADER)
    for name in given.case or _CASES:
        for row in _rows(_CASES[name], given.runs):
            print(row, flush=True)
            is_met &= bool(row.is_met)
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
