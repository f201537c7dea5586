"""Turns a stated size into an exact quantity, or says why there is none. Nothing is ever cut to fit."""

from decimal import Decimal

from contracts.action_table import DOING, ENTRIES, OF_SHORTS, SIDE_OF, Intent
from contracts.actions import Action
from contracts.amounts import PERCENT, ZERO, plain, round_down, trimmed
from contracts.brokers import AssetRules
from contracts.exits import Exit
from contracts.findings import Finding, finding
from contracts.market import Costs, Quote
from contracts.orders import Order
from gateway.config.policy import Instrument
from gateway.risk.snapshot import AccountSnapshot
from gateway.risk.terms import Terms
from portfolio.days import next_midnight

_ROOM_TO_RISE = Decimal("1.02")


def size(
    action: Action, intent: Intent, terms: Terms, quote: Quote, snapshot: AccountSnapshot, most: Decimal | None
) -> Order | Finding:
    """Build the order for an action. `most` is the quantity that a person approved."""
    costs, limit, instrument = snapshot.settings.costs, terms.limit_price, terms.instrument
    side, opens, ticker = SIDE_OF[intent], intent in ENTRIES, action.ticker
    price, worst_price = _prices(intent, limit, quote, costs)
    if opens:
        quantity = _to_open(action, intent, terms, worst_price, snapshot)
    else:
        quantity = _to_close(action, intent, terms, quote, snapshot)
    if type(quantity) is Finding:
        return quantity
    if most is not None and quantity > most:
        quantity = most
    if why := too_small(quantity, price, instrument):
        return finding("order_too_small", ticker=action.ticker, why=why)
    # A market entry reaches its broker with a limit.
    if terms.rules and quantity > (largest := _largest(terms.rules, price, is_market=not (opens or limit)) or quantity):
        return finding("order_too_large", ticker=action.ticker, limit=round_down(largest, instrument.step))

    value = quantity * worst_price
    fee, kind = costs.fee(value), snapshot.kind
    reserved = kind.reserves(value, terms.leverage) + fee if opens else ZERO
    if opens and reserved > (cash := snapshot.cash_for(ticker, intent)) and not kind.lends:
        return finding("insufficient_cash", verb=DOING[intent], ticker=ticker, needed=reserved, available=cash)
    if side == "sell" and fee > value:
        return finding("order_too_small", ticker=action.ticker, why=f"its fee of {plain(fee)} exceeds its proceeds")

    expires_at = None
    if limit is not None and terms.in_force == "day":
        expires_at = next_midnight(snapshot.settings.timezone, snapshot.now)
    funded_by = snapshot.funders(ticker, intent, reserved) if opens and snapshot.proceeds else ()
    return Order(
        f"{snapshot.decision_id}-{action.index}",
        ticker,
        side,
        quantity,
        price,
        terms.in_force,
        limit,
        reserved,
        expires_at,
        funded_by,
        action.stop_loss,
        action.take_profit,
        None,
        action.trailing_stop,
        snapshot.replacement(ticker).ids if ticker in snapshot.cancelled else (),
        intent in OF_SHORTS,
        terms.leverage,
    )


def next_close(armed: Exit, snapshot: AccountSnapshot) -> Decimal:
    """What an exit that is due sells now."""
    rules, quote = snapshot.account.broker.rules.get(armed.ticker), snapshot.market.quote(armed.ticker)
    return closable_at_once(armed.quantity, armed.price_in(quote), rules) if quote else armed.quantity


def closable_at_once(quantity: Decimal, price: Decimal, rules: AssetRules | None) -> Decimal:
    """How much of an exit one market or stop order may close. A larger exit closes in several."""
    return min(quantity, _largest(rules, price * _ROOM_TO_RISE, is_market=True) or quantity)


def _largest(rules: AssetRules | None, price: Decimal, *, is_market: bool) -> Decimal | None:
    if rules is None:
        return None
    by_value = rules.max_notional and trimmed(rules.max_notional / price)
    return min(
        filter(None, (rules.max_quantity, rules.max_market_quantity if is_market else None, by_value)), default=None
    )


def growth_beyond(
    most: Decimal, action: Action, intent: Intent, terms: Terms, quote: Quote, snapshot: AccountSnapshot
) -> Finding | None:
    """The note for an action that now comes to more than the quantity that was approved."""
    if intent in ENTRIES:
        price = _prices(intent, terms.limit_price, quote, snapshot.settings.costs)[1]
        sized = _to_open(action, intent, terms, price, snapshot)
    else:
        sized = _to_close(action, intent, terms, quote, snapshot)
    if isinstance(sized, Finding) or sized <= most:
        return None
    return finding("quantity_as_shown", quantity=most, sized=sized)


def _prices(intent: Intent, limit: Decimal | None, quote: Quote, costs: Costs) -> tuple[Decimal, Decimal]:
    """The price that an order is sized at, and the worst that it may fill at."""
    if intent == "short":  # The higher the price, the more margin it takes.
        limit = _traded_price(intent, limit, quote)
    if limit is not None:
        return limit, limit
    price = quote.bid if intent == "sell" else quote.ask
    return price, costs.slipped(price, SIDE_OF[intent])


def _traded_price(intent: Intent, limit: Decimal | None, quote: Quote) -> Decimal:
    """An order that is priced through the quote trades at the quote, so that is what turns its amount into units."""
    return min(limit or quote.ask, quote.ask) if intent == "cover" else max(limit or quote.bid, quote.bid)


def _to_open(
    action: Action, intent: Intent, terms: Terms, price: Decimal, snapshot: AccountSnapshot
) -> Decimal | Finding:
    step = terms.instrument.step
    if action.quantity is not None:
        return round_down(action.quantity, step)
    # Only a buy of shares spends its notional. Any other's is the size of the position, with the fee on top.
    if action.notional is not None and (terms.leverage or intent == "short"):
        return round_down(action.notional / price, step)
    cash = snapshot.cash_base(action, intent)
    if action.pct is not None and cash <= ZERO:
        return finding("insufficient_cash", verb=DOING[intent], ticker=action.ticker, needed="cash", available=cash)
    return round_down(snapshot.settings.costs.quantity_within(_amount(action, cash), price, terms.leverage), step)


def _to_close(
    action: Action, intent: Intent, terms: Terms, quote: Quote, snapshot: AccountSnapshot
) -> Decimal | Finding:
    ticker, short = action.ticker, intent == "cover"
    free = snapshot.free_quantity(ticker, short)
    left = free - snapshot.placed.get((ticker, intent), ZERO)
    if action.quantity is not None:
        wanted = action.quantity
    elif action.notional is None:
        wanted = _amount(action, free)
    else:
        wanted = action.notional / _traded_price(intent, terms.limit_price, quote)
    if free <= ZERO or wanted > left:
        stated = trimmed(wanted) if action.pct is None or free > 0 else f"{plain(action.pct)}% of"
        return finding("insufficient_position", verb=DOING[intent], ticker=ticker, wanted=stated, free=max(left, ZERO))
    if snapshot.account.broker.drift and not snapshot.can_deliver(ticker, short, wanted):
        return finding("drift", ticker=ticker, action=intent, opposite="long" if short else "short")
    if wanted != free:
        return round_down(wanted, terms.instrument.step)
    # A full exit leaves no dust, except what the market itself cannot trade.
    return round_down(wanted, terms.rules.steps[terms.in_force]) if terms.rules else wanted


def _amount(action: Action, whole: Decimal) -> Decimal:
    """The stated share of `whole`, or the stated notional."""
    if action.pct is not None:
        return whole * action.pct * PERCENT
    if action.notional is None:
        raise ValueError("an action without a size passed the contract")
    return action.notional


def too_small(quantity: Decimal, price: Decimal, instrument: Instrument) -> str | None:
    if not quantity:
        return f"it comes to less than one step of {plain(instrument.step)}"
    if quantity < instrument.min_quantity:
        return f"its quantity is {plain(quantity)} and the minimum is {plain(instrument.min_quantity)}"
    if instrument.min_notional and quantity * price < instrument.min_notional:
        return f"it is worth {plain(quantity * price)} and the minimum is {plain(instrument.min_notional)}"
    return None
