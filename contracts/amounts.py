"""How amounts are bounded, computed and written."""

import decimal
from collections.abc import Callable
from decimal import Decimal
from functools import wraps
from typing import ParamSpec, TypeVar

import msgspec

ZERO = Decimal(0)
ONE = Decimal(1)
HUNDRED = Decimal(100)
PERCENT = Decimal("0.01")

MAX_DIGITS = 18
AMOUNT_RULE = f"below 1e{MAX_DIGITS}, with at most {MAX_DIGITS} decimals"

# Wide enough that sums and products of bounded amounts are exact. Only division rounds, and towards zero.
_EXACT = decimal.Context(prec=150, rounding=decimal.ROUND_DOWN, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
_SMALLEST = Decimal(f"1e-{MAX_DIGITS}")
_LONGEST_WRITTEN = 60

_P = ParamSpec("_P")
_R = TypeVar("_R")


def exactly(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Run `function` with exact arithmetic, whatever decimal context its caller has."""

    @wraps(function)
    def in_exact_context(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        outer = decimal.getcontext()
        if outer is _EXACT:
            return function(*args, **kwargs)
        decimal.setcontext(_EXACT)
        try:
            return function(*args, **kwargs)
        finally:
            decimal.setcontext(outer)

    return in_exact_context


def is_amount(value: Decimal) -> bool:
    """Whether the books can hold `value` exactly."""
    if not value.is_finite():
        return False
    return not value or (value.adjusted() < MAX_DIGITS and trimmed(value) == value)


def trimmed(value: Decimal, step: Decimal = _SMALLEST) -> Decimal:
    """A quotient cut to the decimals of `step`."""
    return value.quantize(step, None, _EXACT)


def round_down(value: Decimal, step: Decimal) -> Decimal:
    """The largest multiple of `step` that is not above `value`. Call it under `exactly`."""
    return value // step * step


def plain(value: Decimal) -> str:
    """`value` without an exponent or trailing zeros, unless writing it out would be absurd."""
    text = str(value)
    if text.isdigit():
        return text
    if "E" in text or "e" in text:
        if not value:
            return "0"
        if abs(value.adjusted()) > _LONGEST_WRITTEN:
            return text
        text = format(value, "f")
    if "." in text:
        text = text.rstrip("0").rstrip(".")
    return "0" if text == "-0" else text


to_json = msgspec.json.Encoder(decimal_format=plain).encode
to_json_with_numbers = msgspec.json.Encoder(decimal_format="number").encode
"""For JSON that a model or a bot would write, where an amount is no string."""
