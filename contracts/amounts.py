"""How amounts are bounded, computed and written."""

import decimal
from contextlib import AbstractContextManager
from decimal import Decimal

import msgspec

ZERO = Decimal(0)
ONE = Decimal(1)
HUNDRED = Decimal(100)
PERCENT = Decimal("0.01")

MAX_DIGITS = 18
AMOUNT_RULE = f"below 1e{MAX_DIGITS}, with at most {MAX_DIGITS} decimals"

# Wide enough that sums and products of bounded amounts are exact. Only division rounds, and towards zero.
_DIGITS = 150
EXACT = decimal.Context(prec=_DIGITS, rounding=decimal.ROUND_DOWN, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
_SMALLEST = Decimal(f"1e-{MAX_DIGITS}")
_LONGEST_WRITTEN = 60
_written = EXACT.to_sci_string


def use_exact_arithmetic() -> None:
    """For the rest of this thread, and the tasks that it starts. Call it once, where a thread begins."""
    decimal.setcontext(EXACT.copy())


def require_exact_arithmetic() -> None:
    """Python's usual 28 digits would round the books without a word."""
    if (context := decimal.getcontext()).prec != _DIGITS or context.rounding != decimal.ROUND_DOWN:
        raise RuntimeError("the decimal context is not exact; call use_exact_arithmetic() first")


def own_arithmetic() -> AbstractContextManager[decimal.Context]:
    """For a rule or an executor, which expects Python's usual context and is free to change it."""
    return decimal.localcontext(decimal.DefaultContext)


def is_amount(value: Decimal) -> bool:
    """Whether the books can hold `value` exactly."""
    if not value.is_finite():
        return False
    return not value or (value.adjusted() < MAX_DIGITS and trimmed(value) == value)


def trimmed(value: Decimal, step: Decimal = _SMALLEST) -> Decimal:
    """A quotient cut to the decimals of `step`."""
    return value.quantize(step, None, EXACT)


def round_down(value: Decimal, step: Decimal) -> Decimal:
    """The largest multiple of `step` that is not above `value`."""
    return value // step * step


def round_up(value: Decimal, step: Decimal) -> Decimal:
    """The smallest multiple of `step` that is not below `value`."""
    return round_down(value, step) + (step if value % step else ZERO)


def common_step(one: Decimal, other: Decimal) -> Decimal:
    """The smallest multiple of both."""
    divisor, rest = one, other
    while rest:
        divisor, rest = rest, divisor % rest
    return one / divisor * other


def plain(value: Decimal) -> str:
    """`value` without an exponent or trailing zeros, unless writing it out would be absurd."""
    text = _written(value)
    if "E" in text:
        if not value:
            return "0"
        if abs(value.adjusted()) > _LONGEST_WRITTEN:
            return text
        text = format(value, "f")
    if "." in text:
        text = text.rstrip("0").removesuffix(".")
    return "0" if text == "-0" else text


to_json = msgspec.json.Encoder(decimal_format=plain).encode
to_json_with_numbers = msgspec.json.Encoder(decimal_format="number").encode
"""For JSON that a model or a bot would write, where an amount is no string."""
