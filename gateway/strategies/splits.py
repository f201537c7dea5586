"""What a split does to a strategy's own numbers."""

from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction

from msgspec.structs import replace

from contracts.amounts import plain
from contracts.strategies import Condition, Strategy
from gateway.strategies.series import Scale, series_of

_POWERS: dict[Scale, int] = {"a price": -1, "a price difference": -1, "a volume": 1, "a level from 0 to 100": 0}
"""A split multiplies a series by its ratio to this power."""
# A condition is evaluated in floats.
_DIGITS = 15


def after_split(rule: Strategy, ratio: Fraction) -> Strategy:
    """With the prices and volumes in its conditions restated for new shares. The caller restates its size."""
    return replace(rule, entry=_restated(rule.entry, ratio), exit=rule.exit and _restated(rule.exit, ratio))


def values_after_split(values: dict[str, float], ratio: Fraction) -> dict[str, float]:
    """`values` are by the name of their series."""
    return {name: float(Fraction(value) * ratio ** _power([name])) for name, value in values.items()}


def _power(operands: Iterable[str]) -> int:
    return next((_POWERS[series.indicator.scale] for it in operands if (series := series_of(it))), 0)


def _restated(it: Condition, ratio: Fraction) -> Condition:
    if it.left is None or it.right is None:
        all_of, any_of = (tuple(_restated(part, ratio) for part in parts) for parts in (it.all, it.any))
        return replace(it, all=all_of, any=any_of)
    factor = ratio ** _power(it.operands)

    def operand(text: str) -> str:
        if factor == 1 or series_of(text):
            return text
        return plain(Decimal(f"{float(Fraction(text) * factor):.{_DIGITS}g}"))

    right = operand(it.right) if isinstance(it.right, str) else (operand(it.right[0]), operand(it.right[1]))
    return replace(it, left=operand(it.left), right=right)
