"""Reads the single terms of a strategy: its timeframe, size, levels and window. Each returns its value or its fault."""

import re
from decimal import Decimal
from typing import Any, Literal, get_args

from msgspec.structs import replace

from contracts.amounts import AMOUNT_RULE, HUNDRED, is_amount, plain
from contracts.bars import seconds_of, timeframe_of
from contracts.dialects import folded
from contracts.findings import Finding, finding
from contracts.strategies import SizeKey, Window
from gateway.config.convert import InvalidInput, convert
from gateway.config.values import Zone
from gateway.parsing.numerals import number_in
from gateway.parsing.position_terms import leverage_in
from gateway.parsing.quoting import quoted
from gateway.strategies.series import Series, read_series, series_of

SIZE_KEYS: tuple[SizeKey, ...] = get_args(SizeKey)
_SIZES = ", ".join(SIZE_KEYS)
_MOST_TRADES = 10_000
_LENGTH = re.compile(r"([0-9]{1,4})[ -]?(m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:(?:ee)?ks?)?)")
_NAMED_LENGTHS = {"hourly": "1h", "daily": "1d", "day": "1d", "d": "1d", "weekly": "1w"}
_DIRECTIONS: dict[str, Literal["long", "short"]] = {
    **dict.fromkeys(("long", "longonly", "buy"), "long"),
    **dict.fromkeys(("short", "shortonly", "sellshort"), "short"),
}
_CLOCK = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::00)?")
_PERCENT_UNITS = ("pct", "percent", "percentage", "%")
_LEAST_BARE_PCT = Decimal("0.2")  # Models write 0.02 for 2%, even under a key that says pct.
_LEVEL_FORMS = 'a distance such as "1.2%" or "2*atr(14)"'


def read_timeframe(written: Any) -> str | Finding:
    text = written.strip() if isinstance(written, str) else ""
    # To most feeds "1M" is a month.
    found = None if text == "1M" else _LENGTH.fullmatch(_NAMED_LENGTHS.get(text.lower(), text.lower()))
    timeframe = found and int(found[1]) and timeframe_of(seconds_of(found[1] + found[2][0]))
    return timeframe or _invalid(f"the timeframe {quoted(written)} is not minutes or hours such as 5m, 1d or 1w")


def read_direction(written: Any) -> Literal["long", "short"] | Finding:
    direction = _DIRECTIONS.get(folded(written)) if isinstance(written, str) else None
    return direction or _invalid(f"the direction {quoted(written)} is not long or short; each takes its own strategy")


def read_trade_count(written: Any) -> int | Finding:
    if (count := number_in(written, "")) is None or not 1 <= count <= _MOST_TRADES or count % 1:
        return _invalid(f"max_trades_per_day {quoted(written)} is not a whole number from 1 to {_MOST_TRADES}")
    return int(count)


def read_leverage(written: Any) -> Decimal | Finding:
    if (leverage := leverage_in(written)) is None or leverage < 1 or not is_amount(leverage):
        return finding("leverage_invalid", given=quoted(written), why="is not one number of 1 or more")
    return leverage


def read_size(stated: dict[str, Any]) -> dict[SizeKey, Decimal] | Finding:
    if not (keys := [key for key in SIZE_KEYS if key in stated]):
        return replace(finding("size_missing", action=""), message=f"the strategy has no size: give one of {_SIZES}")
    if len(keys) > 1:
        return finding("size_conflict", action="the strategy", keys=" and ".join(keys))
    (key,), is_share = keys, keys[0].endswith("pct")
    size = number_in(stated[key], "%" if is_share else "$" if key == "notional" else "")
    if size is None or size <= 0 or (is_share and size > HUNDRED):
        why = "is not one number in (0, 100]" if is_share else "is not one number above 0"
        return finding("size_invalid", key=key, given=quoted(stated[key]), why=why)
    return {key: size} if is_amount(size) else finding("size_invalid", key=key, given=size, why=f"is not {AMOUNT_RULE}")


def read_level(key: str, written: Any, stop: str | None) -> str | Finding:
    """A take-profit may be a multiple of the `stop`, as in "2R"."""
    text = _percentage_in(written) if isinstance(written, dict) else written
    if (bare := number_in(text, "")) is not None and text is written:
        why = f"it may be a percentage, a fraction, an amount or a price; write {_LEVEL_FORMS}"
        return finding("unit_ambiguous", key=key, given=quoted(written), why=why)
    if bare is not None and 0 < bare < _LEAST_BARE_PCT and is_amount(bare):
        why = f'it may be a fraction; write "{plain(bare * HUNDRED)}%" or "{plain(bare)}%"'
        return finding("unit_ambiguous", key=key, given=plain(bare), why=why)
    if (
        (pct := number_in(text, "%")) is not None
        and is_amount(pct)
        and pct > 0
        and (pct < HUNDRED or key == "take_profit")
    ):
        return f"{plain(pct)}%"
    if isinstance(text, str) and key != "trailing_stop":
        if (
            stop
            and text.strip()[-1:] in ("R", "r")
            and (times := number_in(text.strip()[:-1], ""))
            and 0 < times <= 100
        ):
            return read_level(key, multiplied(stop, times), None)
        # In a level, "2 ATR" is a multiple and no period.
        series = read_series(re.sub(r"(?i)^\s*([0-9.]{1,20}) ?(?=atr)", r"\1*", text))
        if isinstance(series, Series) and series.name == "atr":
            return str(series)
    forms = 'a distance below 100% such as "5%"' if key == "trailing_stop" else _LEVEL_FORMS
    return _invalid(f"{key} {quoted(text)} is not {forms}")


def _percentage_in(written: dict[str, Any]) -> Any:
    """The number in {"pct": 1.2} or {"type": "percent", "value": 1.2}."""
    fields = {key.lower(): value for key, value in written.items()}
    unit = fields.pop("type", None) or fields.pop("unit", None)
    if len(fields) != 1:
        return written
    ((name, value),) = fields.items()
    unit = unit if name == "value" else name if unit is None else None
    is_percent = isinstance(unit, str) and unit.lower() in _PERCENT_UNITS
    return value if is_percent else written


def multiplied(level: str, times: Decimal) -> str:
    series = series_of(level)
    return str(replace(series, times=series.times * times)) if series else f"{plain(Decimal(level[:-1]) * times)}%"


def read_window(stated: dict[str, Any]) -> Window | Finding:
    bounds = (stated.get(key) for key in ("start", "end"))
    clocks = [_CLOCK.fullmatch(it.strip()) if isinstance(it, str) else None for it in bounds]
    times = [f"{int(it[1]):02}:{it[2]}" for it in clocks if it]
    if len(set(times)) < 2:
        return _invalid('a window needs a start and an end that differ, on the 24-hour clock, such as "09:30"')
    afternoon = f"{int(times[1][:2]) + 12}{times[1][2:]}"
    if times[1] < times[0] < afternoon and stated["end"].strip()[1] == ":":
        why = f"it may be in the afternoon or the night; write {afternoon} or {times[1]}"
        return finding("unit_ambiguous", key="the window's end", given=quoted(stated["end"]), why=why)
    try:
        zone = convert(stated["timezone"], Zone) if "timezone" in stated else None
    except InvalidInput as error:
        return _invalid(f"the window's timezone {error}")
    return Window(times[0], times[1], zone)


def _invalid(detail: str) -> Finding:
    return finding("strategy_invalid", detail=detail)
