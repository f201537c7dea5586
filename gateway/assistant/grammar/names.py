"""Finds the listed instruments that a word such as "SAN" or "gold" may mean. They are offered, and never chosen."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import combinations, islice, pairwise

from contracts.findings import finding
from gateway.assistant.grammar.lexicon import ENGLISH
from gateway.assistant.grammar.meaning import Gap, Option, Span, Vocabulary
from gateway.assistant.grammar.non_orders import what_is_unsupported, why_no_order
from gateway.assistant.grammar.patterns import words_in
from gateway.assistant.grammar.tokens import Token, Tokens, span_of
from gateway.assistant.grammar.values import BUYS, PUTS, SELLS, SHARES

_MOST_OFFERED = 8
_ALIKE = 0.66
_SHORTEST_ABBREVIATION = 3
_LONGEST_MESSAGE, _LONGEST_NAME = 40, 5
_MOST_SUSPECTS, _MOST_NAMES = 6, 3
_NO_NAME = ENGLISH | words_in((BUYS, PUTS, SELLS, SHARES, "stock~ | holding~ | stoploss | takeprofit | trailing"))
_WORD = re.compile(r"[^\W_]+")
_SUFFIX = re.compile(r"[-./:]")


def candidates(written: str, vocabulary: Vocabulary) -> list[str]:
    """The tickers that the words may mean, the likeliest first. Empty if they are a ticker and can be nothing else."""
    symbol = written.upper().removeprefix("$")
    if symbol in vocabulary.aliases:
        return []
    if symbol in vocabulary.tickers:
        # With GOLD listed, "gold" may still be the fund that has the word in its name.
        rivals = [] if written == symbol or written[0] == "$" else _by_name(written, vocabulary)
        return list(dict.fromkeys([symbol, *rivals]))[:_MOST_OFFERED] if set(rivals) - {symbol} else []
    spellings = (it for it in (*vocabulary.tickers, *vocabulary.aliases) if it[0] == symbol[0])
    stems = [(_SUFFIX.split(it)[0], vocabulary.aliases.get(it, it)) for it in sorted(spellings)]
    stem = _SUFFIX.split(symbol)[0]
    found = [ticker for it, ticker in stems if it == stem] + _by_name(written, vocabulary)
    if not found and " " not in symbol:
        scored = sorted((-_likeness(stem, it), ticker) for it, ticker in stems)
        found = [ticker for score, ticker in scored if -score >= _ALIKE]
    return list(dict.fromkeys(found))[:_MOST_OFFERED]


def _by_name(written: str, vocabulary: Vocabulary) -> list[str]:
    words = _spaced(written)
    first = words.split()[0] if words.strip() else None
    named = ((it, name) for it, name in vocabulary.names.items() if first and first in name.casefold())
    return sorted(ticker for ticker, name in named if words in _spaced(name))


def _spaced(text: str) -> str:
    return f" {' '.join(_WORD.findall(text.casefold()))} "


def _likeness(word: str, ticker: str) -> float:
    """A ticker that only leaves letters out, as MSFT does of Microsoft, is alike enough."""
    letters = iter(word)
    abbreviates = len(ticker) >= _SHORTEST_ABBREVIATION and all(it in letters for it in ticker)
    return max(SequenceMatcher(None, word, ticker).ratio(), _ALIKE * abbreviates)


def which_instrument(written: str, tickers: list[str], name: str, span: Span, vocabulary: Vocabulary) -> Gap:
    """The question whose answer is the field `name`."""
    lacks = finding("missing_threshold", words=f'"{written}"', what="which listed instrument it is")
    options = (Option(label_of(it, vocabulary), name, it) for it in tickers)
    return Gap(lacks, span, field=name, options=(*options, Option("Drop it")) if tickers else ())


def label_of(ticker: str, vocabulary: Vocabulary) -> str:
    return f"{ticker} ({name})" if (name := vocabulary.names.get(ticker)) else ticker


def with_names(tokens: Tokens, text: str, vocabulary: Vocabulary, *, any_word: bool) -> Iterator[list[Token]]:
    """Each way to take some unknown words for unlisted tickers, the fewest first.

    With `any_word` it takes one word only, which need resemble no listed instrument.
    """
    if len(tokens) > _LONGEST_MESSAGE:
        return
    suspects = list(islice(_suspects(tokens, text, vocabulary, any_word), _MOST_SUSPECTS))
    for count in range(1, 1 + (1 if any_word else _MOST_NAMES)):
        for chosen in combinations(suspects, count):
            if all(one[1] <= other[0] for one, other in pairwise(chosen)):
                named = list(tokens)
                for first, last in reversed(chosen):
                    start, end = span_of(tokens[first:last])
                    named[first:last] = [Token("T", start, end, text[start:end].upper())]
                yield named


def _suspects(tokens: Tokens, text: str, vocabulary: Vocabulary, any_word: bool) -> Iterator[tuple[int, int]]:
    """Ranges of tokens. Several words count only as part of a configured name, or they could hide a qualifier."""
    for at, token in enumerate(tokens):
        word = text[token.start : token.end]
        if token.shape != "T" and (token.shape != word.lower() or not word.isalpha()):
            continue
        ends = range(min(len(tokens), at + _LONGEST_NAME), at + 1, -1) if _by_name(word, vocabulary) else ()
        phrases = ((end, text[token.start : tokens[end - 1].end]) for end in ends if tokens[end - 1].shape.isalpha())
        if end := next((end for end, it in phrases if "\n" not in it and _by_name(it, vocabulary)), None):
            yield at, end
        elif _is_unknown(token, vocabulary) and (any_word or candidates(word, vocabulary)):
            yield at, at + 1


def _is_unknown(token: Token, vocabulary: Vocabulary) -> bool:
    is_known = token.shape == "T" or token.shape in _NO_NAME or len(token.shape) < _SHORTEST_ABBREVIATION
    return not (is_known or why_no_order([token]) or what_is_unsupported([token], vocabulary))
