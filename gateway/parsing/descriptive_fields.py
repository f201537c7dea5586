"""Fields that only describe an action's asset or market, such as `current_price`. No order depends on them."""

import re
from collections.abc import Callable

from contracts.dialects import folded
from gateway.parsing.numerals import number_in

_PERIOD = re.compile(
    r"(?:\d{1,3}(?:-| to ))?\d{1,3}[ -]?(?:[mhdwy]|mo|(?:min|minute|hour|day|week|month|year)s?)|[mhdw]\d{1,2}"
    r"|intraday|hourly|daily|weekly|monthly|swing|(?:short|medium|mid|long)[ _-]?term",
    re.IGNORECASE,
)
_IDENTIFIER = re.compile(r"[a-z][\w.-]*|\w*_\w*")


def _is_number(value: object) -> bool:
    return number_in(value, "$") is not None or number_in(value, "%") is not None


def _is_label(value: object) -> bool:
    return isinstance(value, str) or _is_number(value)


def _is_name(value: object) -> bool:
    """`"name": "run_backtest"` names a tool, and makes the action that tool's arguments."""
    return isinstance(value, str) and not _IDENTIFIER.fullmatch(value.strip())


def _is_period(value: object) -> bool:
    """`"timeframe": "next week"` may say when to trade."""
    return isinstance(value, str) and _PERIOD.fullmatch(value.strip()) is not None


# The names, by the test for a value that only describes. `strategy`, `currency`, `exchange` and `target_price` are
# missing on purpose: each could ask for another order.
_NAMES: dict[Callable[[object], bool], str] = {
    _is_number: """
        current_price last_price latest_price market_price previous_close current_position current_shares
        current_quantity current_weight shares_held estimated_cost estimated_value estimated_proceeds expected_return
        probability score rsi pe_ratio
    """,
    _is_label: """
        company company_name asset_name stock_name sector industry risk_level risk_reward risk_reward_ratio
        catalyst trend outlook
    """,
    _is_name: "name",
    _is_period: "timeframe time_horizon investment_horizon",
}
_TESTS = {folded(name): test for test, names in _NAMES.items() for name in names.split()}


def only_describes(key: str, value: object) -> bool:
    return (test := _TESTS.get(folded(key))) is not None and test(value)
