"""Parses the answer to a question, or the value of a single field."""

from collections.abc import Sequence

from gateway.assistant.grammar.clauses import without_courtesies
from gateway.assistant.grammar.edits import NTH, position_in
from gateway.assistant.grammar.meaning import Answer, Field, Option, Vocabulary
from gateway.assistant.grammar.parse_state import Unreadable
from gateway.assistant.grammar.patterns import fits, match
from gateway.assistant.grammar.periods import period_of
from gateway.assistant.grammar.sides import value_of
from gateway.assistant.grammar.tokens import Tokens, tokens_of
from gateway.assistant.grammar.values import EXITS, is_price_or_distance

_LONGEST = 200
_PICK = f"[the] {NTH} [one | option] | [option | number | #] <number: N>"
_MARKS = (".", ",", "(", ")")
_UNIT_WORDS = {"quantity": "[in] (shares | units)", "notional": "[in] (dollars | usd | $)", "pct": "percent | %"}


def read_value(name: str, text: str, vocabulary: Vocabulary) -> Field | None:
    """Parses all of `text` as the field `name`. The name "size" accepts any size that states its unit."""
    tokens = tokens_of(text, vocabulary) if len(text) <= _LONGEST else []
    if name in ("from", "to"):
        return next((field for field in period_of(tokens, vocabulary) or () if field.name == name), None)
    return value_of(name, tokens, vocabulary)


def read_answer(
    text: str, options: Sequence[Option], vocabulary: Vocabulary, field: str | None = None
) -> Answer | None:
    """The options that `text` picks, or the value that it gives for the gap's `field`. None if it is no answer."""
    tokens = tokens_of(text, vocabulary) if len(text) <= _LONGEST else []
    words = without_courtesies([token for token in tokens if token.shape not in _MARKS])
    if not words:
        return None
    spoken, places = _spelling(words), [str(number) for number in range(len(options) + 1)]
    named = [
        at
        for at, option in enumerate(options)
        if spoken == _spelling([it for it in tokens_of(option.label, vocabulary) if it.shape not in _MARKS])
        or (option.name in _UNIT_WORDS and fits(_UNIT_WORDS[option.name], words))
    ]
    if not named and fits("N", words) and words[0].value not in places:
        named = [at for at, option in enumerate(options) if option.value == words[0].value != ""]
        named = named if all(options[at].name != "pct" for at in named) and field not in EXITS else []
    if len(named) == 1:
        return Answer((named[0],))
    if chosen := _picked(words, len(options)):
        return Answer(chosen)
    value = (match("[make it | use] <v: ANY ANY*?> [instead]", words) or {}).get("v", ())
    # A bare number could be an option's number, a price or a distance.
    is_place = fits("N", value) and value[0].value in places
    is_value = field and not is_place and not is_price_or_distance(field, value)
    if field and is_value and (own := value_of(field, value, vocabulary)):
        return Answer(field=own)
    return Answer(tuple(range(len(options)))) if options and _is_all(words) and field is None else None


def _spelling(words: Tokens) -> list[tuple[str, str]]:
    return [(token.shape, token.value) for token in words]


def _is_all(words: Tokens) -> bool:
    return fits("F [of them]", words) and words[0].value == "100"


def _picked(words: Tokens, count: int) -> tuple[int, ...]:
    if found := match("<all: F> <count: N> [of them]", words):
        return tuple(range(count)) if _is_all(found["all"]) and found["count"][0].value == str(count) else ()
    if fits("both [of them]", words):
        return (0, 1) if count == 2 else ()
    cuts = [at for at, token in enumerate(words) if token.shape == "and"]
    chosen = []
    for start, end in zip([-1, *cuts], [*cuts, len(words)], strict=True):
        part = words[start + 1 : end]
        try:
            position = position_in(match(_PICK, part) or {})
        except Unreadable:
            return ()
        if position is None or not 0 < abs(position) <= count:
            return ()
        chosen.append(position - 1 if position > 0 else count - 1)
    return tuple(dict.fromkeys(chosen))
