"""Describes what an account accepts, for a model: as a JSON Schema in OpenAI's strict mode, and as a prompt."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from contracts.action_table import CLOSES, ENTRIES, LEVELS, NO_KINDS, SIZES, TARGETS, WORDS, Kind, Word
from contracts.actions import ContractRules
from contracts.amounts import MAX_DIGITS
from contracts.currencies import SUBUNIT_OF
from contracts.dialects import FULL_EXITS, Dialect, Meaning
from contracts.reading import MAX_ACTIONS
from contracts.views import Instructions
from gateway.core.ledger import Ledger
from gateway.core.views.headroom import headroom
from gateway.core.views.spelling import knows_field, sizes_of, words_for
from gateway.parsing.dialects import NO_DIALECT
from gateway.parsing.subunits import PRICES

_Schema = dict[str, Any]

# Strict mode's caps: on all enum values of a schema together, and on the text of one long enum.
_MOST_ENUM_VALUES = 1000
_LONG_ENUM = 250
_MOST_LONG_ENUM_CHARACTERS = 15_000
_MOST_NAMED_IN_PROMPT = 1000

_NULL = {"type": "null"}
_AMOUNT = {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 10**MAX_DIGITS}
_DISTANCE = {"type": "string", "pattern": r"^([1-9][0-9]?(\.[0-9]?[1-9])?|0\.[0-9]?[1-9])%$"}
_LIMIT_PRICE = {"anyOf": [_AMOUNT, _NULL], "description": "Null for a market order."}
_ORDER_ID = {
    "anyOf": [{"type": "string", "pattern": "^[A-Za-z0-9_-]{1,64}$"}, _NULL],
    "description": "The one order to cancel. Null for all of yours on the ticker.",
}
_LEVELS = {
    "stop_loss": ([_AMOUNT, _DISTANCE], "at this price, or this percentage below the entry"),
    "take_profit": ([_AMOUNT, _DISTANCE], "at this price, or this percentage above the entry"),
    "trailing_stop": ([_DISTANCE], "once the price is this percentage below its peak"),
}
_SHORT_LEVELS = {
    "stop_loss": "at this price, or this percentage above the entry",
    "take_profit": "at this price, or this percentage below the entry",
    "trailing_stop": "once the price is this percentage above its low",
}
_EITHER_LEVELS = {
    "stop_loss": "at this price, or at a loss of this percentage of the entry price",
    "take_profit": "at this price, or at a gain of this percentage of the entry price",
    "trailing_stop": "once the price is this percentage off its best",
}
_LEVERAGE = {
    "anyOf": [{"type": "number", "minimum": 1, "exclusiveMaximum": 10**MAX_DIGITS}, _NULL],
    "description": "The position's value over its margin. When adding to a position, the one that it has.",
}
_SIZE_MEANINGS = {name: it.meaning for name, it in SIZES.items()} | {
    "target_fraction": "The share of equity that the position is to be, from 0 to 1. A target of 0 sells it all."
}
_SIZE_MEANINGS_WITH_SHORTS = _SIZE_MEANINGS | {
    "pct": "Percent of the available cash for an entry, or of the position for a close. At most 100, which is all.",
    **{key: _SIZE_MEANINGS[key].replace("sells it all", "closes it") for key in TARGETS},
}
_SHARES = {**{name: 100 for name, it in SIZES.items() if it.sign == "%"}, "target_fraction": 1}
"""The sizes that are a share, with the value that means the whole."""
_PURPOSES: dict[Meaning, str] = {
    **{it.name: it.purpose for it in WORDS.values()},
    "full_exit": "to sell the whole position (it has no size)",
}
_PURPOSES_WITH_SHORTS: dict[Meaning, str] = _PURPOSES | {
    "buy": "to open or add to a long",
    "sell": "to reduce a long",
    "full_exit": "to close the whole position (it has no size)",
    "full_sell": "to close the whole of a long (it has no size)",
    "full_cover": "to close the whole of a short (it has no size)",
}
# What the prompt says of a word, where it is offered.
_RULES = {
    "rebalance": "{word} has a target as its size. With a target in the batch, sells pay for buys.",
    "set_exits": "{word} has no size, and sets {levels}. Levels that it leaves out stay as they are.",
    "cancel": "{word} has no size. Add {order_id} to cancel only that order. "
    "To replace an order, give the cancel and the new order together.",
}


class _Spelling(NamedTuple):
    """The words for one meaning that take the same fields."""

    name: str
    """Under `$defs`."""
    meaning: Meaning
    words: list[str]
    dialect: Dialect


def instructions(
    ledger: Ledger,
    account: str,
    now: datetime,
    bot: str | None = None,
    dialect: str | None = None,
    supports: frozenset[Kind] = NO_KINDS,
) -> Instructions:
    room, settings = headroom(ledger, account, now, bot), ledger.settings(account)
    currency = settings.currency
    tickers = sorted(_tradable(ledger, currency).difference(room.restricted))
    rules = ledger.policy.trading_rules(account, dialect, supports)
    levered = settings.accounting.is_isolated and knows_field("leverage", rules.dialect or NO_DIALECT, rules)
    schema = _schema(tickers, currency, rules, levered)
    response_format = {"type": "json_schema", "json_schema": {"name": "decision", "strict": True, "schema": schema}}
    prompt = "\n".join((*_contract_in_words(currency, rules, levered), _tickers_in_words(tickers), room.text))
    return Instructions(account, ledger.revision, tickers, schema, response_format, prompt, rules.dialect_name)


def _tradable(ledger: Ledger, currency: str) -> set[str]:
    """The listed tickers and, where the policy lets unlisted ones trade, those with a quote."""
    policy = ledger.policy
    known = {*policy.instruments, *ledger.quotes} - policy.listings.keys() - policy.aliases.keys()
    return {ticker for ticker in known if (it := policy.instrument(ticker)) and it.currency in (None, currency)}


def _purposes(rules: ContractRules) -> dict[Meaning, str]:
    return _PURPOSES_WITH_SHORTS if "shorts" in rules.supports else _PURPOSES


def _size_meaning(key: str, currency: str, rules: ContractRules) -> str:
    return (_SIZE_MEANINGS_WITH_SHORTS if "shorts" in rules.supports else _SIZE_MEANINGS)[key].format(currency=currency)


def _spellings(rules: ContractRules) -> Iterator[_Spelling]:
    dialect = rules.dialect or NO_DIALECT
    for meaning in _purposes(rules):
        words = words_for(meaning, rules)
        if shared := [word for word in words if word not in dialect.word_fields]:
            yield _Spelling(meaning, meaning, shared, dialect)
        for at, word in enumerate(words):
            if word in dialect.word_fields:
                yield _Spelling(f"{meaning}_{at}", meaning, [word], dialect.for_word(word))


def _schema(tickers: list[str], currency: str, rules: ContractRules, levered: bool) -> _Schema:
    actions: _Schema = {"type": "array", "items": _object({}), "maxItems": 0}
    definitions = {}
    if tickers:  # An enum cannot be empty.
        forms = [(it, terms) for it in _spellings(rules) for terms in _terms(it, currency, rules, levered)]
        forms.sort(key=lambda form: _place(*form))
        actions = {
            "type": "array",
            "description": f"At most one{' order' if rules.supports else ''} for each ticker. Empty to do nothing.",
            "items": {"anyOf": [_form(it, terms, rules) for it, terms in forms]},
            "maxItems": MAX_ACTIONS,
        }
        words = {it.name: it.words for it, _ in forms}
        enums = {name: {"type": "string", "enum": own} for name, own in words.items()}
        definitions = {"$defs": {"ticker": _one_of(tickers, sum(map(len, words.values()))), **enums}}
    # A model writes keys in this order, so it reasons before it decides.
    return _object({"reasoning": {"type": "string"}, _actions_key(rules): actions}) | definitions


def _place(spelling: _Spelling, terms: _Schema) -> tuple[int, bool]:
    """Forms go by size, then a full exit, then the words that make no order. Providers cache a schema by its text."""
    sizes = list(_SIZE_MEANINGS)
    return min(
        (sizes.index(key) for key in terms if key in sizes), default=len(sizes)
    ), spelling.meaning not in FULL_EXITS


def _terms(spelling: _Spelling, currency: str, rules: ContractRules, levered: bool) -> Iterator[_Schema]:
    """One form for each size or first level: nullable ones in a single form would allow none of them."""
    word, levels = WORDS.get(spelling.meaning), _levels_of(spelling, rules)
    if word and word.intents:
        exits = {key: _level(key, _exit_of(word.name, key, rules), "Null for none.") for key in levels}
        leverage = {"leverage": _LEVERAGE} if levered and not set(ENTRIES).isdisjoint(word.intents) else {}
        for key in _sizes_for(word, spelling.dialect, rules):
            terms = {key: _size(key, word, currency, rules), **leverage, "limit_price": _LIMIT_PRICE}
            yield from (terms, terms | exits) if word.takes_exits else (terms,)
    elif word and word.takes_exits:
        for at, first in enumerate(levels):
            yield {first: _level(first, _exit_of(word.name, first, rules)), **_moved(levels[at + 1 :], rules)}
    elif spelling.meaning == "hold" and spelling.dialect.repeats_position:
        yield from ({}, _moved([key for key in levels if key != "trailing_stop"], rules))
    else:
        yield {"order_id": _ORDER_ID} if spelling.meaning == "cancel" else {}


def _moved(levels: list[str], rules: ContractRules) -> _Schema:
    return {key: _level(key, _exit_of("set_exits", key, rules), "Null to leave it as it is.") for key in levels}


def _exit_of(word: str, level: str, rules: ContractRules) -> str:
    """What a level on this word does, and when."""
    if word == "short":
        return f"Covers what is shorted {_SHORT_LEVELS[level]}."
    if word == "set_exits" and "shorts" in rules.supports:
        return f"Closes the position {_EITHER_LEVELS[level]}."
    return f"Sells {'the position' if word == 'set_exits' else 'what is bought'} {_LEVELS[level][1]}."


def _sizes_for(word: Word, dialect: Dialect, rules: ContractRules) -> list[str]:
    """Only a target can say which way a rebalance trades, and a target says nothing of the side that a close is for."""
    sizes = sizes_of(dialect, rules)
    return sizes if len(word.intents) == 1 else [key for key in sizes if (key in TARGETS) != (word.intents == CLOSES)]


def _levels_of(spelling: _Spelling, rules: ContractRules) -> list[str]:
    """A word with levels of its own has only those."""
    own = (rules.dialect or NO_DIALECT).word_fields.get(spelling.words[0], {}).values()
    levels = [key for key in LEVELS if key in own] or LEVELS
    return [key for key in levels if knows_field(key, spelling.dialect, rules)]


def _size(key: str, word: Word, currency: str, rules: ContractRules) -> _Schema:
    least = "minimum" if key in TARGETS and not set(CLOSES).isdisjoint(word.intents) else "exclusiveMinimum"
    bounds = {"type": "number", least: 0, "maximum": _SHARES[key]} if key in _SHARES else _AMOUNT
    return bounds | {"description": _size_meaning(key, currency, rules)}


def _level(key: str, does: str, if_null: str | None = None) -> _Schema:
    values, _ = _LEVELS[key]
    if if_null is None:
        return {"anyOf": values, "description": does}
    return {"anyOf": [*values, _NULL], "description": f"{does} {if_null}"}


def _form(spelling: _Spelling, terms: _Schema, rules: ContractRules) -> _Schema:
    fields = {"ticker": {"$ref": "#/$defs/ticker"}, "action": {"$ref": f"#/$defs/{spelling.name}"}, **terms}
    if rules.subunit_tickers and (subunit := SUBUNIT_OF.get(rules.currency or "")):
        marked = {"type": "string", "pattern": rf"^[0-9]+(\.[0-9]+)? ({subunit.code}|{subunit.currency})$"}
        fields |= {key: terms[key] | {"anyOf": [marked, *terms[key]["anyOf"]]} for key in PRICES if key in terms}
    dialect = spelling.dialect
    return _nested({dialect.path_of(key): it for key, it in fields.items() if knows_field(key, dialect, rules)})


def _nested(by_path: _Schema) -> _Schema:
    properties = {}
    for key in dict.fromkeys(path.partition(".")[0] for path in by_path):
        inner = {path.partition(".")[2]: it for path, it in by_path.items() if path.startswith(f"{key}.")}
        properties[key] = _nested(inner) if inner else by_path[key]
    return _object(properties)


def _contract_in_words(currency: str, rules: ContractRules, levered: bool) -> Iterator[str]:
    dialect, spellings = rules.dialect or NO_DIALECT, list(_spellings(rules))
    words = ", ".join(f"{_either(it.words)} {_purposes(rules)[it.meaning]}" for it in spellings)
    sizes, shorts = sizes_of(dialect, rules), "shorts" in rules.supports
    order, entry, best = (
        ("An entry or a close", "An entry", "from the best price")
        if shorts
        else ("A buy or a sell", "A buy", "below the peak")
    )
    yield f'Answer with one JSON object and nothing else: {{"reasoning": "...", "{_actions_key(rules)}": [...]}}.'
    yield f"Each action is an object with {_names(dialect, 'ticker', 'action')}, which is {words}."
    least = " (only a target may be 0)" if set(TARGETS) & set(sizes) else ""
    yield f"{order} has exactly one of these sizes, as a number above 0{least}. A hold has none."
    yield from (f"- {_names(dialect, key)}: {_size_meaning(key, currency, rules)}" for key in sizes)
    yield f"Add {_names(dialect, 'limit_price')} only for a limit order."
    exits = _names(dialect, "stop_loss", "take_profit")
    yield f"{entry} may have {exits}: each a price, or a distance from the entry as text that ends in %."
    if rules.subunit_tickers and (subunit := SUBUNIT_OF.get(currency)):
        named = sorted(rules.subunit_tickers)
        yield (
            f"{', '.join(named) if len(named) <= _MOST_NAMED_IN_PROMPT else 'Many tickers'}: quoted in {subunit.code}, "
            f'and shown here in {currency}. Write each such price as text with its unit: "450 {subunit.code}" '
            f'is "4.5 {currency}".'
        )
    if knows_field("trailing_stop", dialect, rules):
        yield f"It may also have {_names(dialect, 'trailing_stop')}: a distance {best}, as text that ends in %."
    for spelling in spellings:
        yield from _word_in_words(spelling, currency, rules)
    one = "order" if rules.supports else "action"
    if shorts:
        yield "An entry opens or adds to a long or a short. Close one side before you enter the other."
    if levered:
        yield (
            f"An entry may have {_names(dialect, 'leverage')}: a number of 1 or more. A size is the position's, "
            "and never its margin, except that a percent of the cash is posted as margin."
        )
    lacking = "conditions" if levered else "conditions or leverage" if shorts else "shorts, conditions or leverage"
    yield f"Give at most one {one} for each ticker. There are no {lacking}."
    yield "To do nothing, give an empty list of actions."


def _word_in_words(spelling: _Spelling, currency: str, rules: ContractRules) -> Iterator[str]:
    dialect, word = spelling.dialect, _either(spelling.words)
    if rule := _RULES.get(spelling.meaning):
        levels = _either([dialect.path_of(key) for key in _levels_of(spelling, rules)])
        yield rule.format(word=word, levels=levels, order_id=_names(dialect, "order_id"))
    if spelling.meaning == "hold" and dialect.repeats_position:
        levels = _names(dialect, "stop_loss", "take_profit")
        yield f"{word} may repeat the position's {levels}. One that differs moves that exit."
    for path, key in (rules.dialect or NO_DIALECT).word_fields.get(spelling.words[0], {}).items():
        if key in _SIZE_MEANINGS:
            yield f'{word} has its size in "{path}": {_size_meaning(key, currency, rules)}'


def _either(words: list[str]) -> str:
    return " or ".join(f'"{word}"' for word in words)


def _names(dialect: Dialect, *fields: str) -> str:
    return " and ".join(f'"{dialect.path_of(field)}"' for field in fields)


def _actions_key(rules: ContractRules) -> str:
    return (rules.dialect or NO_DIALECT).actions_key or "actions"


def _object(properties: _Schema) -> _Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _one_of(tickers: list[str], other_values: int) -> _Schema:
    """An enum while strict mode allows one, and then a pattern for the same tickers."""
    is_short = len(tickers) <= _LONG_ENUM or sum(map(len, tickers)) <= _MOST_LONG_ENUM_CHARACTERS
    if is_short and len(tickers) + other_values <= _MOST_ENUM_VALUES:
        return {"type": "string", "enum": tickers}
    # re.escape would escape - and & too, which JSON Schema's dialect forbids.
    alternatives = "|".join(tickers).replace(".", r"\.").replace("^", r"\^")
    return {"type": "string", "pattern": f"^({alternatives})$"}


def _tickers_in_words(tickers: list[str]) -> str:
    if not tickers:
        return "No ticker can be traded."
    if len(tickers) > _MOST_NAMED_IN_PROMPT:
        return f"{len(tickers)} tickers can be traded. Write each as its exchange lists it, with any suffix."
    return f"Use only these tickers: {', '.join(tickers)}."
