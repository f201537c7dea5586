"""What a split does to an account: its position, its exits, its strategies' shares and its orders at a broker."""

from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction

from msgspec import Struct
from msgspec.structs import replace

from contracts.adjustments import Adjustment
from contracts.amounts import ONE, ZERO, plain, round_down, trimmed
from contracts.exits import Exit
from portfolio.account import Account
from portfolio.adjustments import with_latest
from portfolio.armed_exits import trailed
from portfolio.position import FLAT, Position
from portfolio.ratios import is_nearer_split, magnitude, new_price, new_quantity
from portfolio.split_orders import is_in_old_shares

RECENT = timedelta(days=5)
"""How long after a split, whose time was not given, its traces are looked for. It spans a long weekend."""
_CLEAR_RATIO = 2
# A third of a share has no exact value in decimals.
_LEAST_CASH = Decimal("1e-10")


class Split(Struct, frozen=True, omit_defaults=True):
    ticker: str
    ratio: str
    as_of: datetime | None = None
    """Where it is applied late: what was traded from this time on is in new shares."""
    price: Decimal | None = None
    """Of a new share."""
    step: Decimal | None = None
    """The smallest part of a share that the account trades."""

    @property
    def factor(self) -> Fraction:
        return Fraction(self.ratio)


def old_shares(account: Account, split: Split, now: datetime) -> Position:
    """The part of the books that is still in old shares."""
    ticker, since = split.ticker, split.as_of
    if _is_adopted(account, split, now):
        return FLAT
    held = account.position_at(ticker, since)
    if since is None:
        return held
    left = account.portfolio.positions.get(ticker, FLAT)
    if account.portfolio.accounting.is_isolated and held.quantity and left.quantity / held.quantity < ONE:
        # What has closed took its margin with it, and cannot be opened again.
        return left if left.quantity * held.quantity > ZERO else FLAT
    for tracked in (*account.orders.values(), *account.closed.values()):
        order, sign = tracked.order, 1 if tracked.order.side == "buy" else -1
        if order.ticker == ticker and tracked.placed_at < since:
            # A broker's fill has the time at which it was reported.
            for it in tracked.fills:
                if it.time >= since and is_in_old_shares(order, it.quantity, it.value, split.factor):
                    held, _ = held.after(sign * it.quantity, sign * it.value)
    return held


def apply_split(account: Account, split: Split, time: datetime) -> None:
    books, ticker = account.portfolio, split.ticker
    before, old = books.quantity(ticker), old_shares(account, split, time)
    _note_old_orders(account, split)
    if old.quantity:
        _split_position(account, split, old)
        # Exits shrank with what was closed since, and cover the same share of what is left.
        has_shrunk = ZERO < before / old.quantity < ONE
        growth = Fraction(books.quantity(ticker)) / Fraction(before) if has_shrunk else split.factor
    elif _is_adopted(account, split, time):
        # The adoption cut the exits down to a smaller position, and did not grow them for a larger one.
        growth = max(split.factor, Fraction(1))
    else:
        return
    paid = _pay_in_lieu(account, split)
    _split_history(account, split)
    _split_exits(account, split, growth)
    for id, it in account.strategies.items():
        if it.held and it.strategy.ticker == ticker and _is_old(account, id, split):
            held = _tradable(new_quantity(it.held, growth), split)
            account.strategies = account.strategies | {id: replace(it, held=held)}
    account.shrink_exits(ticker)
    account.note_books_moved()
    entry = Adjustment(time, "split", ticker, paid, books.quantity(ticker) - before, split.price, split.ratio)
    account.adjustments = with_latest(account.adjustments, entry)


def _is_old(account: Account, id: str, split: Split) -> bool:
    """Whether an exit, or a strategy's position, comes from an entry in old shares."""
    return split.as_of is None or id not in account.entered_at or account.entered_at[id] < split.as_of


def _is_adopted(account: Account, split: Split, now: datetime) -> bool:
    """Whether the books took the position from the broker after the split."""
    if (adopted := account.adoptions.get(split.ticker)) is None:
        return False
    time, before, after = adopted
    if not before or not after:
        return split.as_of is not None and time >= split.as_of
    is_recent = time >= (split.as_of or now) - RECENT
    if is_recent and abs(after - new_quantity(before, split.factor)) < ONE and abs(after - before) >= ONE:
        return True
    # One for a small difference may have come before the broker had split its own figure.
    is_later = split.as_of is not None and time >= split.as_of
    return is_later and is_nearer_split(abs(after), abs(before), split.factor)


def _split_position(account: Account, split: Split, old: Position) -> None:
    books = account.portfolio
    held, new = books.positions.get(split.ticker, FLAT), new_quantity(old.quantity, split.factor)
    quantity, cost = held.quantity + new - old.quantity, held.cost
    if new and held.quantity / old.quantity < ONE:
        # What was closed since then was charged the cost of old shares.
        cost = trimmed(old.cost * quantity / new)
        books.realised += cost - held.cost
    books.positions[split.ticker] = replace(held, quantity=quantity, cost=cost)


def _pay_in_lieu(account: Account, split: Split) -> Decimal:
    """On paper, close what the account could never trade, at the last price. A broker settles that itself."""
    books, ticker, cash = account.portfolio, split.ticker, ZERO
    held = books.positions.get(ticker, FLAT)
    kept = _tradable(held.quantity, split) if held.quantity > ZERO or books.accounting.carries_shorts else ZERO
    if account.is_paper and split.price and (odd := held.quantity - kept):
        value = Decimal(plain(round(odd * split.price / _LEAST_CASH) * _LEAST_CASH))
        held, realised, cash = books.accounting.trade(held, -odd, -value, None)
        books.positions[ticker] = held
        books.realised += realised
    if not held.quantity:
        books.positions.pop(ticker, None)
        books.realised -= held.cost
        cash += held.margin
    books.cash += cash
    return cash


def _tradable(quantity: Decimal, split: Split) -> Decimal:
    return round_down(quantity, split.step) if split.step else quantity


def _split_exits(account: Account, split: Split, growth: Fraction) -> None:
    """Each is cut to whole steps, and passes the rest on to the next, so that together they cover as much as before."""
    exact = given = ZERO
    for it in account.exits.on(split.ticker):
        if _is_old(account, it.id, split):
            exact += it.quantity
            quantity = _tradable(new_quantity(exact, growth), split) - given
            given += quantity
            levels = _with_new_levels(it, split)
            account.exits.put(replace(levels, quantity=quantity, sold=new_quantity(it.sold, split.factor)))


def _with_new_levels(armed: Exit, split: Split) -> Exit:
    """A level that was set at the new prices stays. It is the one that rescaling would take further from the price."""
    ratio, price = split.factor, split.price

    def moved(level: Decimal | None, *, is_telling: bool) -> Decimal | None:
        if level is None or (split.as_of and is_telling and price and not is_nearer_split(level, price, ratio)):
            return level
        return new_price(level, ratio)

    is_clear = magnitude(ratio) >= _CLEAR_RATIO
    stop, target = (moved(it, is_telling=is_clear) for it in (armed.stop_loss, armed.take_profit))
    peak = moved(armed.peak, is_telling=True)
    armed = replace(armed, stop_loss=stop, take_profit=target, peak=peak)
    return trailed(armed, peak) if peak else armed


def _note_old_orders(account: Account, split: Split) -> None:
    """An order that a broker has seen may yet report a fill in old shares."""
    ratios = {id: it for id, it in account.split_orders.items() if account.find(id)}
    for id, it in (account.orders | account.closed).items():
        if it.order.ticker == split.ticker and it.sent_at and (split.as_of is None or it.placed_at < split.as_of):
            ratios[id] = str(Fraction(ratios.get(id, 1)) * split.factor)
    account.split_orders = ratios
    account.portfolio.rescale_reservations(split.ticker, lambda it: new_quantity(it, split.factor))


def _split_history(account: Account, split: Split) -> None:
    """Restate earlier positions in new shares, which a dividend that is announced later is paid on."""
    ticker, since, spans = split.ticker, split.as_of, account.history.get(split.ticker, ())
    later = [it for it in spans if since and it.first >= since]
    added = new_quantity(later[0].quantity, split.factor) - later[0].quantity if later else ZERO
    if spans:
        account.history[ticker] = (
            *(replace(it, quantity=new_quantity(it.quantity, split.factor)) for it in spans[: len(spans) - len(later)]),
            *(replace(it, quantity=it.quantity + added) for it in later),
        )
    account.adoptions = {key: it for key, it in account.adoptions.items() if key != ticker}
