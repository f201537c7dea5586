"""Works out the stop order that a broker should hold for each exit, and admits it."""

from collections.abc import Iterator
from decimal import Decimal

from msgspec.structs import replace

from contracts.action_table import CLOSES, SIDE_OF
from contracts.actions import Action
from contracts.amounts import ONE, PERCENT, ZERO, round_down, round_up
from contracts.brokers import AssetRules
from contracts.exits import Exit, StopOrder
from contracts.findings import Finding
from gateway.config.policy import Instrument
from gateway.risk.admit import Admission, admit
from gateway.risk.halts import halt_on_exit
from gateway.risk.sizing import closable_at_once, too_small
from gateway.risk.snapshot import AccountSnapshot
from gateway.risk.terms import instrument_of, terms_of, tick_at


def stop_orders_on(ticker: str, snapshot: AccountSnapshot) -> Iterator[tuple[Exit, StopOrder]]:
    """The exits that the broker can hold now. With the ticker's other closes, they never exceed the position."""
    rules, instrument = snapshot.account.broker.rules.get(ticker), instrument_of(ticker, snapshot)
    if snapshot.settings.exits_at != "broker" or not (rules and rules.stop_orders) or isinstance(instrument, Finding):
        return
    exits = list(snapshot.exits_on(ticker).values())
    close = _close(exits[0], ONE)
    of_an_exit = AccountSnapshot(snapshot.ledger, snapshot.name, snapshot.now, bot=exits[0].bot, exit_id=exits[0].id)
    if isinstance(terms := terms_of(close, CLOSES[exits[0].short], instrument, of_an_exit), Finding):
        return
    # An entry may wait for hours for the sell that pays for it, and is in nothing's way until then.
    entries = (it for it in snapshot.working(ticker) if it.order.opens and not snapshot.account.is_waiting(it))
    is_opposed = rules.buys_block_sells and any(entries)
    free = room_for_stop_orders(ticker, exits[0].short, snapshot)
    # A bot's sell shrinks the oldest exit, so the newest come first.
    for armed in reversed(exits):
        if armed.stop_loss is None or armed.order_id or halt_on_exit(snapshot.ledger.controls, snapshot.name, armed):
            continue
        order = _priced(armed, armed.stop_loss, terms.instrument, rules, snapshot)
        highest = max(order.stop_price, order.target_price or ZERO, order.limit_price or ZERO)
        most = closable_at_once(min(armed.quantity, max(free, ZERO)), highest, rules)
        order = replace(order, quantity=round_down(most, terms.instrument.step))
        is_blocked = is_opposed and order.target_price is None
        if not (is_blocked or too_small(order.quantity, order.limit_price or order.stop_price, terms.instrument)):
            free -= order.quantity
            yield armed, order


def room_for_stop_orders(ticker: str, short: bool, snapshot: AccountSnapshot) -> Decimal:
    """What no other close could sell, not even one that a restore has lost and that is still open at the broker."""
    lost, side = snapshot.account.broker.lost_orders, SIDE_OF[CLOSES[short]]
    taken = sum(it.quantity - it.filled_quantity for it in lost if (it.ticker, it.side) == (ticker, side))
    return snapshot.deliverable(ticker, short) - taken


def admit_stop_order(armed: Exit, wanted: StopOrder, snapshot: AccountSnapshot) -> Admission:
    """It is judged as the close that it will become."""
    admission = admit([_close(armed, wanted.quantity)], snapshot)
    prices = {"stop_price": wanted.stop_price, "target_price": wanted.target_price, "limit_price": wanted.limit_price}
    return replace(admission, orders={index: replace(it, **prices) for index, it in admission.orders.items()})


def _close(armed: Exit, quantity: Decimal) -> Action:
    return Action(0, armed.ticker, CLOSES[armed.short], quantity=quantity, time_in_force="gtc")


def _priced(
    armed: Exit, stop: Decimal, instrument: Instrument, rules: AssetRules, snapshot: AccountSnapshot
) -> StopOrder:
    """Each level moves away from the market to a tick. No price on a tick lies between, so it means the same."""
    target = armed.take_profit if rules.has_oco else None
    limit = stop * (ONE - armed.sign * snapshot.settings.stop_limit_margin_pct * PERCENT)

    def on_tick(price: Decimal, *, up: bool) -> Decimal:
        if (tick := tick_at(price, instrument, rules)) is None:
            return price
        return max(tick, round_up(price, tick) if up else round_down(price, tick))

    return StopOrder(
        armed.quantity,
        on_tick(stop, up=armed.short),
        target and on_tick(target, up=not armed.short),
        on_tick(limit, up=armed.short) if rules.stop_orders == "stop_limit" else None,
    )
