"""Splits text into tokens. A word's shape is the word in lower case, and a value's is a capital for its kind."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import zip_longest

from msgspec import Struct
from msgspec.structs import replace

from contracts.amounts import is_amount, plain
from contracts.currencies import SUBUNIT_OF, Subunit, from_subunits
from gateway.assistant.grammar.lexicon import ENGLISH, FRACTIONS, MARKS, NUMBER_WORDS, ORDINALS, PHRASES, SCALES, UNITS
from gateway.assistant.grammar.meaning import Span, Vocabulary
from gateway.parsing.numerals import number_in
from gateway.parsing.words import LONGEST_TICKER, has_ticker_shape

_CHUNK = re.compile(
    r"\.{2,}|[.!?](?![0-9])(?:\s*[!?])*|[$^]?\.?[A-Za-z0-9]+(?:(?:[-./'&:=_]|(?<=[0-9]),(?=[0-9]))[A-Za-z0-9]+)*|\n|\S"
)
_FIGURE = re.compile(r"(\$?)([0-9.][0-9.,]*)(?:-?([a-z]+))?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_ORDER_ID = re.compile(r"[0-9a-f]{24}-[0-9]{1,3}")
_SAME_LENGTH = str.maketrans("’“”％＄", '\'""%$')
_BEFORE_A_PRONOUN = frozenset({*ORDINALS, "last", "any", "in", "that", "st", "nd", "rd", "th"})
_LONGEST_PHRASE = max(len(phrase.split()) for phrase in PHRASES)


class Token(Struct, frozen=True):
    shape: str
    """A word, a mark, or a value: N number, K thousands, P percent, D dollars, L multiple ("5x"), F fraction,
    T ticker, G group, Y date or I id."""
    start: int
    end: int
    value: str = ""
    """Empty for a number that has two readings, such as 1,250 or 1.250."""
    listed: bool = False
    """Whether it is, or spells, a listed ticker."""
    currency: str = ""
    """Of a D that was not in dollars, as "450p" is 4.5 GBP."""


Tokens = Sequence[Token]


def is_fraction(token: Token) -> bool:
    """Whether it is a fraction such as "half". The word "all" has the same shape, and is none."""
    return token.shape == "F" and token.value != "100"


def span_of(tokens: Tokens) -> Span:
    return tokens[0].start, tokens[-1].end


def tokens_of(text: str, vocabulary: Vocabulary) -> list[Token]:
    text = text.translate(_SAME_LENGTH)
    all_caps = text.isupper()  # Then capitals do not mark a ticker.
    words = [token for chunk in _CHUNK.finditer(text) for token in _classified(chunk, vocabulary, all_caps)]
    tokens = with_units(with_numbers(_with_phrases(words)))
    return _with_currency(tokens, text, SUBUNIT_OF[vocabulary.currency]) if vocabulary.has_subunits else tokens


def _with_currency(tokens: list[Token], text: str, subunit: Subunit) -> list[Token]:
    """Joins a figure with the pounds or the pence that it is said to be in."""
    joined: list[Token] = []
    for it, following in zip_longest(tokens, tokens[1:]):
        last = joined[-1] if joined else Token("", 0, 0)
        figure, mark = (it, last) if it.shape in ("N", "K") else (last, it)
        unit = subunit.unit_of(text[mark.start : mark.end]) if figure.shape in ("N", "K") else None
        is_next_figures = mark is it and following and following.start == it.end and following.shape in ("N", "K")
        if unit and figure.value and not mark.listed and not is_next_figures:
            value = plain(from_subunits(Decimal(figure.value))) if unit == subunit.code else figure.value
            joined[-1] = Token("D", last.start, it.end, value, currency=subunit.currency)
        else:
            joined.append(it)
    return joined


def _classified(found: re.Match[str], vocabulary: Vocabulary, all_caps: bool) -> Iterator[Token]:
    chunk, start = found[0], found.start()
    marked = chunk.isupper() and not all_caps
    end, word, symbol = start + len(chunk), chunk.lower(), chunk.upper().removeprefix("$")
    ticker = vocabulary.aliases.get(symbol, symbol)
    listed = chunk.isascii() and ticker in vocabulary.tickers and not symbol.isdigit()
    groups = [group for group in vocabulary.groups if group.lower() == word]
    if not chunk.isascii():
        yield Token(MARKS.get(chunk, "X"), start, end)
    elif listed and (chunk[0] == "$" or marked or not (word in ENGLISH or groups)):
        yield Token("T", start, end, ticker, listed=True)
    elif len(groups) == 1 and not listed:
        yield Token("G", start, end, groups[0])
    elif _ORDER_ID.fullmatch(word):
        yield Token("I", start, end, word)
    elif _DATE.fullmatch(chunk):
        yield Token("Y", start, end, chunk)
    elif times := re.fullmatch("x([1-9][0-9]{0,2})", word):
        yield Token("L", start, end, times[1])
    elif figure := _FIGURE.fullmatch(word):
        yield from _figure(figure, start)
    elif word not in ENGLISH and marked and len(symbol) <= LONGEST_TICKER and has_ticker_shape(symbol):
        yield Token("T", start, end, ticker)
    elif "-" in word and word.replace("-", "").isalpha():
        yield from (Token(it[0], start + it.start(), start + it.end()) for it in re.finditer("[a-z]+", word))
    elif pace := re.fullmatch("([a-z]+)(/)([a-z]+)", word):
        yield from (
            Token(MARKS.get(pace[at], pace[at]), start + pace.start(at), start + pace.end(at)) for at in (1, 2, 3)
        )
    else:
        yield Token("?" if "?" in word else "." if word[0] == "!" else MARKS.get(word, word), start, end, listed=listed)


def _figure(figure: re.Match[str], start: int) -> Iterator[Token]:
    sign, digits, suffix = figure.groups()
    end = start + figure.end(2)
    if digits.strip(".") == "":
        yield Token("." if figure[0] == "." else "X", start, start + figure.end())
        return
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", digits):
        yield Token("D", start, end, digits.replace(",", "")) if sign else Token("N", start, end)
    elif re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{2}0", digits):  # Few pad a decimal so, and many write 1.500 for 1500.
        yield Token("X", start, end) if sign else Token("N", start, end)
    elif (number := number_in(digits, "")) is not None and is_amount(number):
        yield Token("D" if sign else "N", start, end, plain(number))
    else:
        yield Token("X", start, end)
    if suffix:
        yield Token("million" if sign and suffix == "m" else suffix, start + figure.start(3), start + figure.end())


def _with_phrases(tokens: list[Token]) -> list[Token]:
    """Joins each fixed phrase into one token, longest first."""
    joined, at = [], 0
    while at < len(tokens):
        token, length = tokens[at], 1
        for size in range(min(_LONGEST_PHRASE, len(tokens) - at), 0, -1):
            phrase = " ".join(it.shape for it in tokens[at : at + size])
            if shape := PHRASES.get(phrase):
                last = tokens[at + size - 1]
                token, length = Token(shape, token.start, last.end, FRACTIONS.get(phrase, ""), last.listed), size
                break
        joined.append(token)
        at += length
    return joined


def with_numbers(tokens: list[Token]) -> list[Token]:
    """Joins number words and scales into one token: "twenty five", "two hundred and fifty", "5k"."""
    joined: list[Token] = []
    room = 0  # A number word below this adds to the one before it.
    for at, token in enumerate(tokens):
        if token.shape == "and" and room == 100 and any(NUMBER_WORDS.get(it.shape) for it in tokens[at + 1 : at + 2]):
            continue
        last = joined[-1] if joined else Token("", 0, 0)
        number, scale = NUMBER_WORDS.get(token.shape), SCALES.get(token.shape)
        if token.shape == "one" and last.shape in _BEFORE_A_PRONOUN:
            joined.append(token)
        elif number and number < room:
            joined[-1] = Token("N", last.start, token.end, str(int(last.value) + number))
        elif number is not None:
            joined.append(Token("N", token.start, token.end, str(number)))
        elif token.shape == "dozen" and last.shape == "a":
            joined[-1] = Token("N", last.start, token.end, "12")
        elif scale and (last.shape == "a" or (last.shape in ("N", "D") and last.value)):
            amount = Decimal(f"{last.value or 1}e{scale}")
            shape = "D" if last.shape == "D" else "K" if token.shape in ("k", "grand") else "N"
            joined[-1] = Token(shape if is_amount(amount) else "X", last.start, token.end, plain(amount))
        else:
            joined.append(token)
        whole = joined[-1].shape == "N" and joined[-1].value.isdigit()
        room = 0 if not whole else 100 if token.shape == "hundred" else 10 if number and number >= 20 else 0
    return joined


def with_units(tokens: list[Token]) -> list[Token]:
    joined: list[Token] = []
    for token in tokens:
        unit = UNITS.get(token.shape)
        if unit and joined and joined[-1].shape in ("N", "K", unit):
            joined[-1] = replace(joined[-1], shape=unit, end=token.end)
        else:
            joined.append(token)
    return joined
