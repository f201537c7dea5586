"""Times a stop's sell from a real server to a busy stand-in broker: `python -m benchmarks.stops`."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import uuid4

from tests import harness
from tests.executors.alpaca import Alpaca
from tests.executors.binance import Binance
from tests.executors.standin import KEYS
from tests.harness import Gateway, buy, eventually

_LATENCY_SECONDS = 0.05
_LONGEST_SECONDS = 70
_INSTRUMENTS = '[instruments]\nSPY.step = "1"\n"BTC-USD".step = "0.0001"\n'


class _Account:
    """An account with a stop at 45,000 on BTC-USD. Quotes are pushed, so timing starts when one reaches the stop."""

    def __init__(self, gateway: Any, venue: Any) -> None:
        self.gateway, self.venue = gateway, venue
        self.other = "SPY" if isinstance(venue, Alpaca) else "BTC-USD"
        self.place(buy("BTC-USD", quantity="0.1", stop_loss=45000))
        eventually(lambda: gateway.get("/v1/accounts/main/portfolio")["exits"])

    def place(self, action: dict[str, Any]) -> None:
        count = len(self.venue.orders)
        eventually(lambda: self.gateway.submit(action, account="main", key=uuid4().hex)["status"] == "admitted")
        eventually(lambda: len(self.venue.orders) > count)

    def rest(self, count: int, ticker: str) -> None:
        for _ in range(count):
            self.place(buy(ticker, quantity=1, limit_price=100))

    def time_the_sell(self) -> float:
        self.venue.prices["BTC/USD"] = Decimal(44000), Decimal(44001)
        began = time.monotonic()
        assert self.gateway.call("PUT", "/v1/quotes", {"BTC-USD": {"bid": "44000", "ask": "44001"}}).status == 200
        return _seconds_until(lambda: self.venue.find(side="sell"), began)


def _seconds_until(condition: Callable[[], object], began: float) -> float:
    while not condition() and time.monotonic() - began < _LONGEST_SECONDS:
        time.sleep(0.005)
    return time.monotonic() - began


def _behind_60_cancels(account: _Account) -> float:
    account.rest(60, account.other)
    state = {"state": "reducing", "reason": "a loss limit"}
    assert account.gateway.call("PUT", "/v1/accounts/main/state", state).status == 200
    return account.time_the_sell()


def _among_25_resting_orders(account: _Account) -> float:
    account.rest(25, account.other)
    time.sleep(15)
    return account.time_the_sell()


def _behind_25_buys_of_its_ticker(account: _Account) -> float:
    account.rest(25, "BTC-USD")
    return account.time_the_sell()


def _during_a_hung_reconciliation(account: _Account) -> float:
    account.venue.fail_next_get(account.venue.BALANCE, "hang")
    eventually(lambda: not account.venue.faults, 40)
    return account.time_the_sell()


def _fill_seen_among_25(account: _Account) -> float:
    account.rest(25, account.other)
    time.sleep(15)
    placed = account.venue.orders[13]
    account.venue.fill(placed, placed.quantity, placed.limit)
    path = f"/v1/decisions/{placed.client_id.rpartition('-')[0]}"

    def is_seen() -> bool:
        return bool(account.gateway.get(path)["verdicts"][0]["order"]["status"] == "filled")

    return _seconds_until(is_seen, time.monotonic())


_CASES = (
    *(_behind_60_cancels, _among_25_resting_orders, _behind_25_buys_of_its_ticker),
    *(_during_a_hung_reconciliation, _fill_seen_among_25),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default=harness.ORDERGATE, help="the ordergate command to measure")
    harness.ORDERGATE = parser.parse_args().server
    for kind in Alpaca, Binance:
        for case in _CASES:
            with tempfile.TemporaryDirectory() as folder, kind() as venue:
                venue.latency = _LATENCY_SECONDS
                # Under another name, the stand-in counts as the separate host that Alpaca's quotes come from.
                config = _INSTRUMENTS + venue.account().replace(
                    'data_url = "http://127.0.0.1', 'data_url = "http://localhost'
                )
                with Gateway(Path(folder), config, env=os.environ | KEYS) as gateway:
                    seconds = case(_Account(gateway, venue))
            shown = f"{seconds:.2f} s" if seconds < _LONGEST_SECONDS else f"not within {_LONGEST_SECONDS} s"
            print(f"{kind.__name__:8} {case.__name__.replace('_', ' '):32} {shown}", flush=True)


if __name__ == "__main__":
    main()
