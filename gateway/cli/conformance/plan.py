"""Works out the smallest orders that a market takes, and says what the run will do with them."""

from collections.abc import Iterator
from decimal import Decimal

from msgspec import Struct

from contracts.actions import TimeInForce
from contracts.amounts import ONE, ZERO, plain, round_down, round_up
from contracts.brokers import AssetRules
from contracts.market import Quote

# Shares of the bid or the ask. They are near enough for the price bands of exchanges.
RESTING, STOP, STOP_LIMIT, TARGET, CROSSING = map(Decimal, ("0.95", "0.97", "0.96", "1.03", "1.01"))
_AFTER_FEE = Decimal("0.99")
_CENT = Decimal("0.01")


class Plan(Struct, frozen=True):
    ticker: str
    rules: AssetRules
    quote: Quote
    in_force: TimeInForce
    quantity: Decimal
    is_perpetual: bool
    is_open: bool | None
    """By the instrument's calendar, if it has one."""
    why_no_fill: str | None

    @property
    def step(self) -> Decimal:
        return self.rules.steps[self.in_force]

    def on_tick(self, price: Decimal, *, up: bool = False) -> Decimal:
        tick = self.rules.tick(price) or min(_CENT, ONE.scaleb(price.adjusted() - 3))
        return round_up(price, tick) if up else max(tick, round_down(price, tick))

    def in_words(self, currency: str) -> Iterator[str]:
        size, resting = f"{plain(self.quantity)} {self.ticker}", plain(self.on_tick(self.quote.bid * RESTING))
        yield f"Rest a buy of {size} at {resting}, under the market, look it up and cancel it."
        if self.why_no_fill:
            yield f"Buy nothing, since {self.why_no_fill}."
        else:
            leverage = ", which sets its leverage to 1" if self.is_perpetual else ""
            yield f"Buy {size}, for about {self.quantity * self.quote.ask:.2f} {currency}{leverage}."
            if self.rules.stop_orders:
                yield f"Rest a stop under it{', then an OCO,' if self.rules.has_oco else ''} and cancel that."
            yield "Sell what it bought, at the market."
        yield "List the account's latest orders."


def plan_for(
    ticker: str, rules: AssetRules, quote: Quote, *, is_perpetual: bool, is_open: bool | None, is_wide: bool
) -> Plan:
    # A stop order is good till cancelled, and has to cover all that is bought.
    needs_gtc = rules.stop_orders is not None and "gtc" in rules.steps
    in_force: TimeInForce = "gtc" if needs_gtc else min(rules.steps, key=rules.steps.__getitem__)
    step = rules.steps[in_force]
    value = max(rules.min_buy_notional, rules.min_sell_notional, ZERO)
    quantity = round_up(max(step, rules.min_quantity, value / (quote.bid * RESTING * _AFTER_FEE)), step)
    if not is_perpetual and "day" not in rules.steps:
        # A spot exchange may take its fee in the coin, and what is left must still be enough to sell.
        quantity = round_up(quantity / _AFTER_FEE, step)
    why = "its market is closed" if is_open is False else "its quote is wide or one-sided" if is_wide else None
    return Plan(ticker, rules, quote, in_force, quantity, is_perpetual, is_open, why)
