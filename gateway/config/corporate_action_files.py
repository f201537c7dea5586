"""Reads a backtest's file of splits and dividends, as CSV or JSON."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from typing import Any

from contracts.corporate_actions import CorporateAction
from gateway.config.convert import InvalidInput, convert, load_json, shown
from gateway.config.corporate_actions import Announcement
from gateway.parsing.encoding import decode
from portfolio.days import midnight

MOST_BYTES = 4 << 20
_SYNONYMS = {"symbol": "ticker", "date": "effective", "ex_date": "effective"}
_HEADER = "type,ticker,effective,ratio,per_share"
_Row = tuple[str, Any]
"""Where it stands in the file, and its fields."""


def read_actions(content: bytes, zone: str) -> list[CorporateAction]:
    """A date stands for its start in `zone`. A row needs no id."""
    if len(content) > MOST_BYTES:
        raise InvalidInput(f"it is over {MOST_BYTES >> 20} MiB; keep only the tickers that are traded")
    text, actions = decode(content), []
    for number, (place, fields) in enumerate(_json_rows(text) if text.lstrip()[:1] in ("[", "{") else _csv_rows(text)):
        try:
            actions.append(_action(fields, f"row-{number + 1}", zone))
        except InvalidInput as error:
            raise InvalidInput(f"{place}: {error}") from None
    return actions


def _json_rows(text: str) -> Iterator[_Row]:
    found = load_json(text.encode())
    return ((f"item {number}", it) for number, it in enumerate(found if isinstance(found, list) else [found], 1))


def _csv_rows(text: str) -> Iterator[_Row]:
    for separator in ",;\t":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise InvalidInput(f"line {reader.line_num}: {error}") from None
        headers = (at for at, (_, row) in enumerate(rows) if {"type", "ticker"} <= set(map(_key, row)))
        if (at := next(headers, None)) is not None:
            return (_csv_row(rows[at][1], *it) for it in rows[at + 1 :] if any(it[1]))
    raise InvalidInput(f"no line names the columns; begin with {_HEADER}")


def _csv_row(header: list[str], line: int, cells: list[str]) -> _Row:
    fields = {name: cell for name, cell in zip(header, cells, strict=False) if name and cell}
    if len(fields) != sum(map(bool, cells)):
        raise InvalidInput(f"line {line}: a value has no column of its own; write decimals with a point, as in 0.5")
    return f"line {line}", fields


def _key(name: str) -> str:
    key = re.sub(r"[\s-]+", "_", name.strip().lower())
    return _SYNONYMS.get(key, key)


def _action(given: Any, id: str, zone: str) -> CorporateAction:
    if not isinstance(given, dict):
        raise InvalidInput(f"must be an object, not {shown(given)}")
    # Other columns are passed over. A misspelt one leaves a field missing, and none has a default.
    known = [(key, value) for name, value in given.items() if (key := _key(name)) in Announcement.__struct_fields__]
    if len(fields := dict(known)) < len(known):
        raise InvalidInput("a field is given twice, under two names")
    fields["type"] = str(fields.get("type", "")).lower()
    if fields["type"] not in ("split", "dividend"):
        raise InvalidInput(f"type must be split or dividend, not {shown(fields['type'])}")
    if not fields.get("effective"):
        raise InvalidInput("effective is missing; give the ex-date, as in 2026-06-10")
    with suppress(ValueError, OverflowError):
        fields["effective"] = midnight(zone, date.fromisoformat(str(fields["effective"]).replace("/", "-"))).isoformat()
    try:
        return convert({"id": id} | fields, Announcement).action()
    except InvalidInput as error:
        raise InvalidInput(f"{error}{', or a date such as 2026-06-10' * str(error).startswith('effective')}") from None
