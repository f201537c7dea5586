"""Writes CSV that is safe to open in a spreadsheet: text is never taken for a formula, a date or a number."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal

from contracts.amounts import plain, to_json
from contracts.findings import printable

BOM = b"\xef\xbb\xbf"
"""Without it, Excel reads UTF-8 in the system's code page."""

# A cell holds 32,767 UTF-16 units, and what is left over can spill into cells of its own.
_LONGEST_CELL = 32_000
_CUT = " [cut; the JSON Lines export has it whole]"
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_WORD_WITH_A_VALUE = re.compile(rf"(true|false|({_MONTHS})[a-z]*[ ./-]*[0-9][0-9 ,.:/-]*) *", re.IGNORECASE)
_ID_THAT_IS_NO_NUMBER = re.compile(r"(?=.*[a-df])[0-9a-f]{24,64}(-q?[0-9]+)?")
# Where lists are parted by semicolons, a spreadsheet starts a new cell there, inside quotes too.
_FORMULA_AFTER_SEMICOLON = re.compile(r';(?=[ "]*[-=+@＝＋－＠﹦﹢﹣﹫])')


def csv_lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return _as_text(value)
    if isinstance(value, Decimal):
        return plain(value)
    if isinstance(value, int | datetime):
        return to_json(value).decode().strip('"')
    return _as_text(to_json(value).decode()) if value else ""


def _as_text(text: str) -> str:
    """Escapes text as one line, with a leading apostrophe unless it is plainly a word."""
    line = _FORMULA_AFTER_SEMICOLON.sub(";'", printable(text[: _LONGEST_CELL + 1]))
    if len(line) > _LONGEST_CELL // 2 and len(units := line.encode("utf-16-le")) > 2 * _LONGEST_CELL:
        line = units[: 2 * _LONGEST_CELL].decode("utf-16-le", "ignore") + _CUT
    folded = unicodedata.normalize("NFKC", line[:80])
    is_word = folded[:1].isalpha() and not _WORD_WITH_A_VALUE.fullmatch(folded)
    return line if is_word or not line or _ID_THAT_IS_NO_NUMBER.fullmatch(line) else f"'{line}"
