"""Arithmetic on the ratio of a split."""

from decimal import Decimal
from fractions import Fraction

from contracts.amounts import MAX_DIGITS, plain, trimmed

VISIBLE = Decimal("1.15")
"""A smaller step in the price cannot be told from an ordinary move."""
_SAME_DAY = Fraction(5, 4)
_SMALLEST = Decimal(f"1e-{MAX_DIGITS}")


def new_quantity(quantity: Decimal, ratio: Fraction) -> Decimal:
    return Decimal(plain(trimmed(quantity * ratio.numerator / ratio.denominator)))


def new_price(price: Decimal, ratio: Fraction) -> Decimal:
    return max(_SMALLEST, new_quantity(price, 1 / ratio))


def magnitude(ratio: Fraction) -> Fraction:
    """How far it is from 1, either way."""
    return max(ratio, 1 / ratio)


def move_factor(before: Decimal, after: Decimal) -> Decimal:
    """The size of a price's move, as a factor of 1 or more."""
    return max(before, after) / min(before, after)


def is_visible(ratio: Fraction) -> bool:
    return magnitude(ratio) >= VISIBLE


def is_nearer_split(before: Decimal | float, after: Decimal | float, ratio: Fraction) -> bool:
    """Whether a price's move is more like that of a split than like none."""
    move = Fraction(before) / Fraction(after)
    return magnitude(move / ratio) < magnitude(move)


def shows_split(before: Decimal | float, after: Decimal | float, ratio: Fraction) -> bool:
    """Whether a price's move is that of a split, give or take a day's trading.

    The smaller the split, the closer the match must be, since ordinary moves of that size are the more common.
    """
    rest = magnitude(Fraction(before) / Fraction(after) / ratio)
    return is_visible(ratio) and rest <= _SAME_DAY and rest**4 <= magnitude(ratio)
