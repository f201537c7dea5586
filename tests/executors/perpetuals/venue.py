"""What the perpetual stand-ins share: one account at a venue, with margin, fills and funding. Sizes are contracts."""

from dataclasses import dataclass
from decimal import Decimal
from itertools import count
from uuid import uuid4

import pytest
from msgspec.structs import replace

from contracts.orders import Order
from tests.executors.standin import Placed, StandIn, milliseconds

COINS = {"BTC": (Decimal(49999), Decimal(50001)), "ETH": (Decimal("2999.9"), Decimal("3000.1"))}
STEP, LEAST_VALUE, MOST_LEVERAGE, MAINTENANCE = Decimal("0.001"), Decimal(10), 40, Decimal("0.0125")
HOUR = 3_600_000


class Refused(Exception):
    """Its argument is `margin`, `reduce_only`, `hedged`, `too_small`, `duplicate`, `leverage` or the like."""


@dataclass
class Market:
    """The account's state in one market. A new account has cross margin, as at each real venue."""

    leverage: int = 20
    is_isolated: bool = False
    size: Decimal = Decimal(0)
    entry: Decimal = Decimal(0)
    margin: Decimal = Decimal(0)


@dataclass
class Stop:
    """A stop order. `placed` is the order that it became, once it has triggered."""

    id: str
    client_id: str
    symbol: str
    side: str
    quantity: Decimal
    limit: Decimal | None
    trigger: Decimal
    rises: bool
    reduce_only: bool
    time: int
    status: str = "waiting"
    """Or `triggered`, `canceled`, or `rejected` when the venue refused the order that it would have placed."""
    placed: Placed | None = None

    def unplaced(self):
        """As an order without fills, for a venue that lists both kinds together."""
        terms = self.client_id, self.symbol, self.side, self.quantity, self.limit
        return Placed(*terms, "new" if self.status == "waiting" else "canceled", id=self.id, time=self.time)

    def is_reached(self, price):
        return price >= self.trigger if self.rises else price <= self.trigger


@dataclass
class Trade:
    id: int
    placed: Placed
    size: Decimal
    price: Decimal
    fee: Decimal
    time: int


@dataclass
class Funding:
    id: int
    coin: str
    received: Decimal
    time: int


class Venue(StandIn):
    """`cash` is the wallet, posted margin included."""

    NAME = CURRENCY = SETTING = CHANGE = ""
    FUNDING_HOURS = 8
    CLOCK_AHEAD = 0
    """In seconds."""
    can_trade, can_withdraw = True, False

    def __init__(self):
        super().__init__()
        self.cash, self.fee_rate, self.funding_rate = Decimal(10000), Decimal("0.0005"), Decimal("0.0001")
        self.prices, self.markets = dict(COINS), {coin: Market() for coin in COINS}
        self.trades, self.fundings, self.stops, self.ids = [], [], [], count(1)
        self.contract_size, self.depth = Decimal(1), None
        self.is_hedged = self.ignores_leverage = self.adds_margin = False

    def account(self, name="main", executor="ccxt", settings="", table=""):
        settings = f'executor = "{executor}"\nkind = "perpetual"\ncurrency = "{self.CURRENCY}"\n{settings}'
        table = f'exchange = "{self.NAME}"\nbase_url = "{self.url}"\n{table}'
        return f"[accounts.{name}]\n{settings}\n[accounts.{name}.ccxt]\n{table}\n"

    def ticker(self, coin="BTC"):
        return f"{coin}-{self.CURRENCY}"

    def order(self, intent, quantity="0.1", limit=None, leverage=5, coin="BTC"):
        """As the gateway sends it: an entry has a limit that crosses, unless given one, and a close has none."""
        side, opens = "buy" if intent in ("buy", "cover") else "sell", intent in ("buy", "short")
        price = self.prices[coin][side == "buy"]
        limit = Decimal(limit) if limit else price + (10 if side == "buy" else -10) if opens else None
        return Order(
            f"{uuid4().hex[:24]}-{next(self.ids)}",
            self.ticker(coin),
            side,
            Decimal(quantity),
            price,
            "gtc",
            limit,
            short=intent in ("short", "cover"),
            leverage=Decimal(leverage) if opens and leverage else None,
        )

    def stop(self, intent, price, quantity="0.1", limit=None, coin="BTC"):
        return replace(self.order(intent, quantity, limit, coin=coin), stop_price=Decimal(price))

    def sent(self, path=None):
        return [it for it in self.calls if (it.method, it.path) == ("POST", path or self.ORDERS)]

    @property
    def open_markets(self):
        return {coin: it for coin, it in self.markets.items() if it.size}

    def mark(self, coin):
        return sum(self.prices[coin]) / 2

    def unrealised(self, coin):
        market = self.markets[coin]
        return market.size * self.contract_size * (self.mark(coin) - market.entry)

    def liquidation_price(self, coin):
        """Where margin and P&L together come to the maintenance margin."""
        market = self.markets[coin]
        coins = market.size * self.contract_size
        return round((coins * market.entry - market.margin) / (coins - abs(coins) * MAINTENANCE), 2)

    def set_leverage(self, coin, leverage):
        if not 1 <= leverage <= MOST_LEVERAGE:
            raise Refused("leverage")
        if not self.ignores_leverage:
            self.markets[coin].leverage = leverage

    def set_isolated(self, coin, is_isolated):
        market = self.markets[coin]
        if market.is_isolated != is_isolated and (market.size or any(it.symbol == coin for it in self.resting)):
            raise Refused("in_use")
        market.is_isolated = is_isolated

    @property
    def resting(self):
        return [it for it in self.orders if it.is_open]

    def accept(self, client_id, coin, side, size, limit, reduce_only, at_once=False):
        market, price = self.markets[coin], self.prices[coin][side == "buy"]
        value = size * self.contract_size * (limit or price)
        if self.is_hedged:
            raise Refused("hedged")
        if client_id and self.find(client_id=client_id):
            raise Refused("duplicate")
        if reduce_only and market.size * (1 if side == "buy" else -1) >= 0:
            raise Refused("reduce_only")
        if not reduce_only and value < LEAST_VALUE:
            raise Refused("too_small")
        if not reduce_only and value / market.leverage > self.cash - sum(it.margin for it in self.markets.values()):
            raise Refused("margin")
        size = min(size, abs(market.size)) if reduce_only else size
        placed = Placed(client_id, coin, side, size, limit, id=str(next(self.ids)), time=milliseconds())
        placed.extra["reduce_only"] = reduce_only
        self.orders.append(placed)
        if limit is None or (limit >= price if side == "buy" else limit <= price):
            self.trade(placed, min(size, self.depth or size), price)
        if placed.is_open and (at_once or limit is None):
            placed.status = "canceled"
        return placed

    @property
    def waiting(self):
        return [it for it in self.stops if it.status == "waiting"]

    def find_stop(self, **wanted):
        return next((it for it in self.stops if wanted.items() <= vars(it).items()), None)

    def accept_stop(self, client_id, coin, side, size, limit, trigger, rises, reduce_only):
        if client_id and self.find_stop(client_id=client_id):
            raise Refused("duplicate")
        stop = Stop(
            str(next(self.ids)), client_id, coin, side, size, limit, trigger, rises, reduce_only, milliseconds()
        )
        if stop.is_reached(self.mark(coin)):
            self.passed(stop)
        self.stops.append(stop)
        return stop

    def passed(self, stop):
        """Meets a new stop order whose trigger the price has already reached."""
        raise Refused("passed")

    def trade_at(self, price, coin="BTC"):
        """Moves the bid and the ask to `price`. Stops that it reaches trigger, and orders that it crosses fill."""
        with self.lock:
            self.prices[coin] = (price := Decimal(price)), price
            for it in self.resting:
                if it.symbol == coin and (it.limit >= price if it.side == "buy" else it.limit <= price):
                    self.trade(it, it.quantity - it.filled, price)
            for stop in self.waiting:
                if stop.symbol == coin and stop.is_reached(price):
                    self.trigger(stop)

    def trigger(self, stop, at_once=False):
        try:
            terms = stop.symbol, stop.side, stop.quantity, stop.limit, stop.reduce_only, at_once
            stop.placed, stop.status = self.accept(stop.client_id, *terms), "triggered"
        except Refused:
            stop.status = "rejected"
        else:
            self.name_triggered(stop)

    def name_triggered(self, stop):
        """At most venues it goes on as the same order."""
        stop.placed.id, stop.placed.time = stop.id, stop.time

    def trade(self, placed, size, price):
        market, signed = self.markets[placed.symbol], size if placed.side == "buy" else -size
        fee = size * self.contract_size * price * self.fee_rate
        if market.size * signed < 0:
            assert size <= abs(market.size), "an order crossed zero"
            self.cash += -signed * self.contract_size * (price - market.entry)
            market.margin -= market.margin * size / abs(market.size)
        else:
            market.entry = (market.entry * abs(market.size) + price * size) / (abs(market.size) + size)
            market.margin += size * self.contract_size * price / market.leverage
        market.size += signed
        self.cash -= fee
        placed.filled, placed.fee = placed.filled + size, placed.fee + fee
        placed.status = "filled" if placed.filled == placed.quantity else "partially_filled"
        self.trades.append(Trade(next(self.ids), placed, size, price, fee, milliseconds()))

    def value_of(self, placed):
        return sum((it.size * self.contract_size * it.price for it in self.trades if it.placed is placed), Decimal(0))

    def settle_funding(self, at=None):
        """Longs pay shorts while the rate is positive. One settlement has one id and time in every market."""
        id, time = next(self.ids), at or milliseconds()
        for coin, market in self.open_markets.items():
            received = -market.size * self.contract_size * self.mark(coin) * self.funding_rate
            self.cash += received
            market.margin += received
            self.fundings.append(Funding(id, coin, received, time))
        self.fundings.sort(key=lambda it: it.time)


def at(*venues):
    """Runs a test at these venues alone."""
    return pytest.mark.parametrize("venue", venues, indirect=True)


def text(amount):
    return f"{Decimal(amount).normalize():f}"
