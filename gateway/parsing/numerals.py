"""Parses a number that is given as a number, or as text such as "15%" or "$2,500.00"."""

import re
from decimal import Decimal
from typing import Literal

Unit = Literal["%", "$", "x", ""]

_LONGEST_TEXT = 100
_TO_ASCII = str.maketrans("０１２３４５６７８９．％＄＋－−", "0123456789.%$+--")
_WHOLE = r"(?:0|[1-9][0-9]*)"
_FIRST_GROUP = r"[1-9][0-9]{0,2}"

# Each way to write a number, with what turns it into Decimal's syntax. None of them matches "1,250".
_NOTATIONS = tuple(
    (re.compile(rf"[+-]?(?:{pattern})"), str.maketrans(changes))
    for pattern, changes in (
        (rf"(?:{_WHOLE}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{{1,15}})?", {".": "."}),  # 12.5, 1e2
        (rf"{_WHOLE},[0-9]{{1,2}}", {",": "."}),  # 12,5
        (rf"{_FIRST_GROUP}(?:,[0-9]{{3}})+\.[0-9]+", {",": ""}),  # 2,500.00
        (rf"{_FIRST_GROUP}(?:,[0-9]{{3}}){{2,}}", {",": ""}),  # 1,250,000
        (rf"{_FIRST_GROUP}(?:\.[0-9]{{3}})+,[0-9]{{1,2}}", {".": "", ",": "."}),  # 2.500,00
    )
)
# After a dollar sign, a comma before three digits parts thousands.
_THOUSANDS = re.compile(rf"{_FIRST_GROUP},[0-9]{{3}}")
# The text around a number that only states its unit.
_UNIT_WORDS = {
    "$": re.compile(r"\A(?:us ?\$|\$|usd)|(?:\$|usd|dollars?)\Z"),
    "%": re.compile(r"(?:%|per ?cent)\Z"),
    "x": re.compile(r"x\Z"),
}


def number_in(value: object, unit: Unit) -> Decimal | None:
    """The one finite number that `value` states, if any. Text may state `unit` by sign or word, and no other."""
    if type(value) is int:
        return Decimal(value)
    if type(value) is Decimal:
        return value if value.is_finite() else None
    if not isinstance(value, str) or len(value) > _LONGEST_TEXT:
        return None
    text = value.translate(_TO_ASCII).strip().lower()
    follows_sign = unit == "$" and text.startswith(("$", "us$"))
    text = _UNIT_WORDS[unit].sub("", text).strip() if unit else text
    if follows_sign and _THOUSANDS.fullmatch(text):
        return Decimal(text.replace(",", ""))
    for notation, changes in _NOTATIONS:
        if notation.fullmatch(text):
            return Decimal(text.translate(changes))
    return None


def is_blank(value: object) -> bool:
    """Whether `value` is empty text, an empty array or an empty object."""
    return not value.strip() if isinstance(value, str) else isinstance(value, list | dict) and not value
