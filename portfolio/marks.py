"""The equity marks that the loss limits measure from."""

from datetime import date, datetime
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from contracts.amounts import ONE, trimmed


class ExDividend(Struct, frozen=True):
    """A dividend that is in equity, while the price has yet to drop by it."""

    ticker: str
    amount: Decimal
    price: Decimal
    until: datetime


class Marks(Struct, frozen=True, omit_defaults=True):
    """Equity when the account's day began, and at its highest. Both are scaled for deposits and withdrawals."""

    day: date
    day_start: Decimal
    peak: Decimal
    unquoted: frozenset[str] = frozenset()
    """The holdings that both count at cost, for want of a quote."""
    day_ratio: Decimal = ONE
    peak_ratio: Decimal = ONE
    """Each mark over equity when the account was emptied, which a deposit takes up again."""
    ex_dividends: tuple[ExDividend, ...] = ()
    """Both marks include these until the price moves, so that a dividend and its drop count together."""

    def shifted(self, amount: Decimal) -> "Marks":
        return replace(self, day_start=self.day_start + amount, peak=self.peak + amount)


def marked(held: Marks | None, today: date, equity: Decimal) -> Marks:
    """`held`, brought up to date. A clock that steps back begins no new day."""
    if held is None:
        return Marks(today, equity, equity)
    if today > held.day:
        return replace(held, day=today, day_start=equity, day_ratio=ONE, peak=max(held.peak, equity))
    return replace(held, peak=equity) if equity > held.peak else held


def after_transfer(marks: Marks, equity: Decimal, amount: Decimal) -> Marks:
    """`marks`, once `amount` has been added to `equity` as neither a gain nor a loss."""
    day_start, day_ratio = _moved(marks.day_start, marks.day_ratio, equity, amount)
    peak, peak_ratio = _moved(marks.peak, marks.peak_ratio, equity, amount)
    return replace(marks, day_start=day_start, peak=peak, day_ratio=day_ratio, peak_ratio=peak_ratio)


def _moved(mark: Decimal, ratio: Decimal, equity: Decimal, amount: Decimal) -> tuple[Decimal, Decimal]:
    """Scale a mark with equity, which keeps the percentage lost. An empty account keeps the proportion itself."""
    if equity <= 0 or mark == equity:
        return mark + trimmed(amount * ratio), ONE if equity + amount else ratio
    return trimmed(mark * (equity + amount) / equity), ONE if equity + amount else trimmed(mark / equity)
