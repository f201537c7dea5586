"""The value types of configuration and requests, each with its strict parser."""

import operator
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import msgspec

from contracts.action_table import ALL_KINDS, Kind
from contracts.amounts import AMOUNT_RULE, MAX_DIGITS, is_amount
from contracts.bars import TIMEFRAME, seconds_of, timeframe_of
from contracts.currencies import currency_code
from gateway.config.convert import shown
from gateway.config.json_schema import Parser, Schema, takes
from gateway.parsing.kinds import kinds_named
from gateway.parsing.words import LONGEST_TICKER, has_ticker_shape

_UNSIGNED = r"[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?"
_NUMBER = re.compile(f"-?{_UNSIGNED}")
_DIGITS = "[0-9]{1,19}"
_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,6})?) ?(ms|s|m|h|d|w|)")
_ISO_DURATION = r"P([0-9.]+D)?(T([0-9.]+H)?([0-9.]+M)?([0-9.]+S)?)?"
_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_LONGEST_DURATION = timedelta(days=3660)
_FLAGS = {"true": True, "1": True, "false": False, "0": False}
_KIND = rf"\s*({'|'.join(sorted(ALL_KINDS))})?\s*"
_YEARS = range(1970, 3000)
_BOUNDS = {
    "minimum": operator.ge,
    "exclusiveMinimum": operator.gt,
    "maximum": operator.le,
    "exclusiveMaximum": operator.lt,
}
# Written out, since \s means other characters in JSON Schema than in Python.
_SPACES = r" \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def number_or_text(number: Schema, pattern: str) -> Schema:
    """A schema for a number that may be written as text. The bounds bind both, though JSON Schema cannot say so."""
    return {"anyOf": [number, {"type": "string", "pattern": f"^(?:{pattern})$"}]}


def _amount(rule: str, *, signed: bool = False, **bounds: int) -> Parser[Decimal]:
    """A parser of amounts. A `signed` one is never 0. `bounds` use JSON Schema's names."""

    def parse(value: Any) -> Decimal:
        if not (type(value) in (int, Decimal) or (isinstance(value, str) and _NUMBER.fullmatch(value))):
            raise ValueError(f'must be a plain number such as "12.5", not {shown(value)}')
        amount = Decimal(value)
        if not is_amount(amount):
            raise ValueError(f"must be {AMOUNT_RULE}, not {shown(value)}")
        if (signed and not amount) or not all(_BOUNDS[name](amount, bound) for name, bound in bounds.items()):
            raise ValueError(f"must be {rule}, not {shown(value)}")
        return amount or Decimal(0)

    number: Schema = {"type": "number"} | ({} if "maximum" in bounds else {"exclusiveMaximum": 10**MAX_DIGITS}) | bounds
    if signed:
        number |= {"exclusiveMinimum": -(10**MAX_DIGITS), "not": {"const": 0}}
    schema = number_or_text(number, _NUMBER.pattern if signed or bounds.get("minimum", 0) < 0 else _UNSIGNED)
    return Parser(parse, schema | {"description": f"An amount: {rule}; {AMOUNT_RULE}."})


def matching(pattern: str, rule: str, fold: Callable[[str], str] = str) -> Parser[str]:
    """A parser of text that matches `pattern`, which is published and so must be valid in JSON Schema too."""
    compiled = re.compile(pattern)

    def parse(value: Any) -> str:
        if not isinstance(value, str) or not compiled.fullmatch(value):
            raise ValueError(f"{shown(value)} must be {rule}")
        return fold(value)

    return Parser(parse, {"type": "string", "pattern": f"^(?:{pattern})$"})


def whole(lowest: int, highest: int) -> Parser[int]:
    def parse(value: Any) -> int:
        number = int(value) if isinstance(value, str) and re.fullmatch(_DIGITS, value) else value
        # To JSON Schema, and to some encoders, 18.0 is a whole number.
        is_number = type(number) is int or (type(number) is Decimal and number.is_finite())
        if not is_number or not lowest <= number <= highest or number != int(number):
            raise ValueError(f"must be a whole number from {lowest} to {highest}, not {shown(value)}")
        return int(number)

    return Parser(parse, number_or_text({"type": "integer", "minimum": lowest, "maximum": highest}, _DIGITS))


def text(longest: int, *, one_line: bool = False) -> Parser[str]:
    """A parser of non-blank text. It refuses what a store or a log cannot hold: control characters, lone surrogates."""
    barred, breaks = (r"\x00-\x1f\x7f", "") if one_line else (r"\x00", r"\t-\r\x1c-\x1f")
    shape = re.compile(f"^[{_SPACES}{breaks}]*[^{_SPACES}{breaks}{barred}][^{barred}]*$")

    def parse(value: Any) -> str:
        if isinstance(value, str) and len(value) <= longest and shape.fullmatch(value) and not _SURROGATE.search(value):
            return str(value)
        raise ValueError(f"{shown(value)} must be {'one line' if one_line else 'text'} of 1 to {longest} characters")

    return Parser(parse, {"type": "string", "minLength": 1, "maxLength": longest, "pattern": shape.pattern})


@takes(
    **number_or_text(
        {"type": "number", "exclusiveMinimum": 0, "maximum": _LONGEST_DURATION.total_seconds()},
        f"{_DURATION.pattern}|{_ISO_DURATION}",
    ),
    description='Seconds, or a duration such as "90s", "15m", "2h", "3d" or "PT90S".',
)
def _duration(value: Any) -> timedelta:
    length = timedelta(0)
    if match := _DURATION.fullmatch(str(value)):
        length = timedelta(seconds=min(float(match[1]) * _SECONDS[match[2]], 1e9))
    elif isinstance(value, str) and value.startswith("P"):
        with suppress(msgspec.ValidationError):
            length = msgspec.convert(value, timedelta)
    if not timedelta(0) < length <= _LONGEST_DURATION:
        raise ValueError(f'must be a duration above zero, such as "90s", "15m", "2h" or "3d", not {shown(value)}')
    return length


@takes(type="string", format="date-time", description=f"In the years {_YEARS[0]} to {_YEARS[-1]}.")
def _moment(value: Any) -> datetime:
    try:
        # RFC 3339 allows a small z, and Python does not.
        moment = datetime.fromisoformat(value.upper()) if isinstance(value, str) else None
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise ValueError(f"must be a time with its zone, such as 2026-01-31T14:30:00Z, not {shown(value)}")
    if moment.year not in _YEARS:
        raise ValueError(f"must be in the years {_YEARS[0]} to {_YEARS[-1]}, not {shown(value)}")
    return moment.astimezone(UTC)


@takes(type="boolean")
def _flag(value: Any) -> bool:
    if (flag := _FLAGS.get(str(value).lower())) is None:
        raise ValueError(f"must be true or false, not {shown(value)}")
    return flag


@takes(type="string", maxLength=LONGEST_TICKER, pattern=r"^\^?[A-Za-z0-9]+(?:[-./:=_&][A-Za-z0-9]+)*$")
def _ticker(value: Any) -> str:
    if isinstance(value, str) and value.isascii() and len(value) <= LONGEST_TICKER and has_ticker_shape(value.upper()):
        return value.upper()
    raise ValueError(f"{shown(value)} must be a ticker such as SPY, BRK.B or BTC-USD")


@takes(type="string", description='A time zone such as "America/New_York".')
def _zone(value: Any) -> str:
    try:
        return ZoneInfo(value).key
    except (LookupError, OSError, TypeError, ValueError):
        raise ValueError(f'must be a time zone such as "America/New_York", not {shown(value)}') from None


@takes(type="string", pattern=f"^({_KIND},)*{_KIND}$", description="Kinds of action, with commas between.")
def _kinds(value: Any) -> frozenset[Kind]:
    return kinds_named([str(value)])


@takes(type="string", pattern=f"^(?:{TIMEFRAME})$")
def _timeframe(value: Any) -> str:
    if isinstance(value, str) and re.fullmatch(TIMEFRAME, value) and (spelled := timeframe_of(seconds_of(value))):
        return spelled
    raise ValueError(f'must be minutes or hours such as "5m" or "4h", or "1d" or "1w", not {shown(value)}')


Positive = Annotated[Decimal, _amount("above 0", exclusiveMinimum=0)]
NonNegative = Annotated[Decimal, _amount("0 or more", minimum=0)]
NonZero = Annotated[Decimal, _amount("above or below 0", signed=True)]
Rate = Annotated[Decimal, _amount("from -100 to 100", minimum=-100, maximum=100)]
Leverage = Annotated[Decimal, _amount("from 1 to 1000", minimum=1, maximum=1000)]
MarginPercent = Annotated[Decimal, _amount("above 0 and at most 100", exclusiveMinimum=0, maximum=100)]
Percent = Annotated[Decimal, _amount("from 0 to 100", minimum=0, maximum=100)]
BasisPoints = Annotated[Decimal, _amount("0 or more and below 10000", minimum=0, exclusiveMaximum=10000)]
Duration = Annotated[timedelta, _duration]
Moment = Annotated[datetime, _moment]
Flag = Annotated[bool, _flag]
Kinds = Annotated[frozenset[Kind], _kinds]
Zone = Annotated[str, _zone]
Timeframe = Annotated[str, _timeframe]
Label = Annotated[str, text(200, one_line=True)]
NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
Name = Annotated[str, matching(NAME, "a name of up to 64 letters, digits, '.', '_' or '-'")]
Ticker = Annotated[str, _ticker]
Currency = Annotated[str, matching(r"[A-Za-z0-9]{2,10}", "a currency code such as USD", currency_code)]
FieldName = Annotated[str, matching(r"\S(.{0,62}\S)?", "a field's name", str.lower)]
PageSize = Annotated[int, whole(1, 500)]
Serial = Annotated[int, whole(1, 10**18)]
