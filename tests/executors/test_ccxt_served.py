"""Stop orders at each CCXT venue that holds them, behind a real gateway process."""

import os
from contextlib import ExitStack
from decimal import Decimal
from uuid import uuid4

import pytest

from tests.executors.binance import Binance
from tests.executors.coinbase import Coinbase
from tests.executors.perpetuals.binance import Binance as BinanceUsdm
from tests.executors.perpetuals.bybit import Bybit
from tests.executors.perpetuals.hyperliquid import WALLET_KEYS, Hyperliquid
from tests.executors.spot import Spot
from tests.executors.standin import KEYS
from tests.harness import Gateway, eventually

# Quotes are shared by ticker, so each account has its own, which is also its name.
KINDS = {"BA": Binance, "BB": Coinbase, "BC": BinanceUsdm, "BD": Bybit, "BE": Hyperliquid}
SETTINGS = 'exits_at = "broker"\nfee_bps = 5\nquotes_every = "1s"'


def stops(venue):
    return [it for it in venue.resting if "stop" in it.extra] if isinstance(venue, Spot) else venue.waiting


def test_a_stop_that_fills_while_the_gateway_is_down_is_booked_and_nothing_is_sold_twice(tmp_path):
    pytest.importorskip("ccxt")
    pytest.importorskip("coincurve")
    with ExitStack() as stack:
        venues = {name: stack.enter_context(kind()) for name, kind in KINDS.items()}
        config = "[limits]\nmax_leverage = 10\n[instruments]\n" + "".join(f'{it}.step = "0.001"\n' for it in venues)
        for name, venue in venues.items():
            venue.positions["BTC/USD"] = Decimal(0)
            symbol = "BTC/USD" if isinstance(venue, Spot) else f"BTC/{venue.CURRENCY}:{venue.CURRENCY}"
            config += venue.account(name.lower(), settings=SETTINGS, table=f'symbols.{name} = "{symbol}"')
        gateway = stack.enter_context(Gateway(tmp_path, config, env=os.environ | KEYS | WALLET_KEYS))

        def buy(name):
            action = {"ticker": name, "action": "buy", "quantity": "0.1", "stop_loss": 49000}
            action |= {} if isinstance(venues[name], Spot) else {"leverage": 2}
            return gateway.submit(action, account=name.lower(), key=uuid4().hex)["verdicts"][0].get("order")

        def read(name, what):
            return gateway.get(f"/v1/accounts/{name.lower()}/{what}")

        for name in venues:
            eventually(lambda name=name: buy(name))
        eventually(lambda: all(map(stops, venues.values())))
        gateway.kill()
        for venue in venues.values():
            venue.trade_at(48900)
        gateway.start()

        eventually(lambda: not any(read(name, "portfolio")["positions"] for name in venues))
        for name, venue in venues.items():
            assert [(it.side, it.status) for it in venue.orders] == [("buy", "filled"), ("sell", "filled")]
            assert Decimal(read(name, "portfolio")["cash"]) == venue.cash
            assert (read(name, "broker")["drift"], read(name, "headroom")["state"]) == (None, "active")
