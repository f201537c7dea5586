"""The tokens of JSON as models write it. Repeats are possessive, so no pattern backtracks.

A group that repeats so is also atomic, `(?>...)*+`: before 3.11.5, Python gets any other kind wrong.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from contracts.reading import Garbled

OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY = "{｛", "}｝", "[［", "]］"
COMMAS = ",，"
QUOTES = "\"'“”„‘’＂"
TOKEN_QUOTES = ('<|"|>', "<escape>")
"""The tokens that Gemma writes in place of quotes. Text between them has no escapes."""

ENDS_A_TURN = (
    r"<\|(?:im_end|im_user|eot_id|eom_id|eot|endoftext|end_of_text|return|user|system|END_OF_TURN_TOKEN|USER_TOKEN)\|>"
    r"|<(?:\|im_start\||\|start_header_id\||\|header_start\||\|start\||start_of_turn|\|turn)>"
    r"(?:user|system|developer|tool|ipython|functions)"
    r"|<(?:end_of_turn|turn\||/s|eos|｜end▁of▁sentence｜|｜User｜)>|\[INST\]"
)

SPACE = r"[\s\ufeff\u200b-\u200d\u2060]"
COMMENT = r"""//[^\r\n]*+|(?<![\w"'])\#(?!\d)[^\r\n]*+|/\*(?>[^*]++|\*(?!/))*+(?:\*/)?"""
GAP = rf"(?>{SPACE}++|{COMMENT})*+"
STRING = (
    r'(?:"(?>[^"\\]++|\\[\s\S])*+"'
    # An apostrophe inside a word closes nothing.
    r"|'(?>[^'\\]++|\\[\s\S]|(?<=\w)'(?=\w))*+'"
    r"|[‘’](?>[^‘’'\\]++|\\[\s\S]|(?<=\w)[’'](?=\w))*+[‘’]"
    # A straight quote before punctuation may be the real end of a curly string, so it is no content.
    r'|[“”„＂](?>[^“”„＂"\\]++|\\[\s\S]|"(?!\s*+[,:}\]]))*+[“”＂])'
)
BARE_KEY = r"[\w$^][\w$.\-/=]*+"
WORD = r"""(?>[^\s,:{}\[\]"“”＂，：｛｝［］/<]++|/(?![/*])|<(?!/)|(?<=\d):(?=\d))++"""

PYTHON_LITERALS = {"True": True, "False": False, "None": None}
_LITERALS = {"true": True, "false": False, "null": None} | PYTHON_LITERALS

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*+)(\.[0-9]++)?([eE][-+]?[0-9]++)?")
_LONGEST_INT = 600  # Below the lowest digit limit that Python can put on int().
_ESCAPE = re.compile(
    r"\\(?:u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|([\"'\\/bfnrt]))"
)
_ESCAPED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


def literal(word: str) -> Any:
    """The value of an unquoted word: a boolean, None or a number. Any other word is garbled."""
    return _LITERALS[word] if word in _LITERALS else number(word)


def number(word: str) -> Any:
    """The exact value of a JSON number. Any other word is garbled."""
    match = _NUMBER.fullmatch(word)
    if match is None:
        return Garbled(word)
    if match.lastindex is None and len(word) <= _LONGEST_INT:
        return int(word)
    try:
        value = Decimal(word)
    except ArithmeticError:
        return Garbled(word)
    return value if value.is_finite() else Garbled(word)


def unescape(content: str) -> str:
    """An unknown escape stays as written, and half a surrogate pair becomes U+FFFD."""
    return _ESCAPE.sub(_character, content)


def escapes(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The ranges that `unescape` reads as one character each."""
    return (match.span() for match in _ESCAPE.finditer(text, start, end))


def _character(escape: re.Match[str]) -> str:
    high, low, single, letter = escape.groups()
    if letter:
        return _ESCAPED.get(letter, letter)
    return bytes.fromhex(single or high + low).decode("utf-16-be", "replace")
