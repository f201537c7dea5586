"""Describes what an account accepts, for a model: as a JSON Schema in OpenAI's strict mode, and as a prompt."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec import Struct

from contracts.action_table import SIZES, WORDS
from contracts.amounts import MAX_DIGITS
from contracts.dialects import Dialect, Meaning
from contracts.reading import MAX_ACTIONS
from gateway.core.ledger import Ledger
from gateway.core.views.headroom import headroom
from gateway.parsing.fields import CONTRACT_FIELDS

_Schema = dict[str, Any]

# Strict mode's caps: on all enum values of a schema together, and on the text of one long enum.
_MOST_ENUM_VALUES = 1000
_LONG_ENUM = 250
_MOST_LONG_ENUM_CHARACTERS = 15_000
_MOST_NAMED_IN_PROMPT = 1000

_AMOUNT = {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 10**MAX_DIGITS}
_PCT = {"type": "number", "exclusiveMinimum": 0, "maximum": 100}
_LIMIT_PRICE = {"anyOf": [_AMOUNT, {"type": "null"}], "description": "Null for a market order."}
_DISTANCE = {"type": "string", "pattern": r"^([1-9][0-9]?(\.[0-9]?[1-9])?|0\.[0-9]?[1-9])%$"}
_EXITS = {
    key: {
        "anyOf": [_AMOUNT, _DISTANCE, {"type": "null"}],
        "description": f"Sells what is bought at this price, or this percentage {way} the entry. Null for none.",
    }
    for key, way in (("stop_loss", "below"), ("take_profit", "above"))
}
_MEANINGS: dict[Meaning, str] = {
    **{it.name: it.purpose for it in WORDS.values() if not it.kind},
    "full_exit": "to sell the whole position (it has no size)",
}
_CONTRACT = """\
Answer with one JSON object and nothing else: {{"reasoning": "...", "{actions}": [...]}}.
Each action is an object with {ticker} and {action}, which is {words}.
A buy or a sell has exactly one of these sizes, as a number above 0. A hold has none.
{sizes}
Add {limit_price} only for a limit order.
A buy may have {stop_loss} and {take_profit}: each a price, or a distance from the entry as text that ends in %.
Give at most one action for each ticker. There are no shorts, conditions or leverage.
To do nothing, give an empty list of actions."""


class Instructions(Struct, frozen=True):
    account: str
    revision: int
    """Of the policy that they were made from."""
    tickers: list[str]
    schema: dict[str, Any]
    response_format: dict[str, Any]
    """The schema, as Chat Completions takes it."""
    prompt: str
    dialect: str | None = None
    """The account's. The schema and the prompt use its names and words."""


def instructions(ledger: Ledger, account: str, now: datetime, bot: str | None = None) -> Instructions:
    room, currency = headroom(ledger, account, now, bot), ledger.settings(account).currency
    tickers = sorted(_tradable(ledger, currency).difference(room.restricted))
    rules = ledger.policy.contract_rules(account)
    dialect = rules.dialect or Dialect()
    schema = _schema(tickers, currency, dialect)
    response_format = {"type": "json_schema", "json_schema": {"name": "decision", "strict": True, "schema": schema}}
    prompt = "\n".join((_contract_in_words(currency, dialect), _tickers_in_words(tickers), room.text))
    return Instructions(account, ledger.revision, tickers, schema, response_format, prompt, rules.dialect_name)


def _tradable(ledger: Ledger, currency: str) -> set[str]:
    """The listed tickers and, where the policy lets unlisted ones trade, those with a quote."""
    policy = ledger.policy
    known = {*policy.instruments, *ledger.quotes} - policy.listings.keys() - policy.aliases.keys()
    return {ticker for ticker in known if (it := policy.instrument(ticker)) and it.currency in (None, currency)}


def _schema(tickers: list[str], currency: str, dialect: Dialect) -> _Schema:
    actions: _Schema = {"type": "array", "items": _object({}), "maxItems": 0}
    definitions = {}
    if tickers:  # An enum cannot be empty.
        forms = list(_forms(currency, dialect))
        actions = {
            "type": "array",
            "description": "At most one for each ticker. Empty to do nothing.",
            "items": {"anyOf": [_form(dialect, meaning, fields) for meaning, fields in forms]},
            "maxItems": MAX_ACTIONS,
        }
        words: dict[str, list[str]] = {meaning: dialect.words_for(meaning) for meaning, _ in forms}
        enums = {meaning: {"type": "string", "enum": own} for meaning, own in words.items()}
        definitions = {"$defs": {"ticker": _one_of(tickers, sum(map(len, words.values()))), **enums}}
    # A model writes keys in this order, so it reasons before it decides.
    return _object({"reasoning": {"type": "string"}, dialect.actions_key or "actions": actions}) | definitions


def _forms(currency: str, dialect: Dialect) -> Iterator[tuple[Meaning, _Schema]]:
    """One form for each size: nullable sizes in a single form would allow none of them, or all."""
    forms: list[tuple[Meaning, _Schema]] = []
    for key in dialect.sizes:
        bounds, meaning = (
            _PCT if SIZES.get(key, SIZES["target_pct"]).sign == "%" else _AMOUNT,
            SIZES.get(key, SIZES["target_pct"]).meaning.format(currency=currency),
        )
        terms = {key: bounds | {"description": meaning}, "limit_price": _LIMIT_PRICE}
        for word in (it for it in WORDS.values() if it.sides and not it.kind):
            forms += [(word.name, terms), (word.name, terms | _EXITS)] if word.takes_exits else [(word.name, terms)]
    forms += [("full_exit", {}), *((it.name, {}) for it in WORDS.values() if not it.sides and not it.kind)]
    return (form for form in forms if dialect.words_for(form[0]))


def _form(dialect: Dialect, meaning: Meaning, terms: _Schema) -> _Schema:
    fields = {"ticker": {"$ref": "#/$defs/ticker"}, "action": {"$ref": f"#/$defs/{meaning}"}, **terms}
    return _nested({dialect.path_of(field): it for field, it in fields.items() if _can_name(field, dialect)})


def _can_name(field: str, dialect: Dialect) -> bool:
    """False where the dialect gives the field's name another meaning, and has none for the field."""
    return dialect.field_at(dialect.path_of(field)) in (None, field)


def _nested(by_path: _Schema) -> _Schema:
    properties = {}
    for key in dict.fromkeys(path.partition(".")[0] for path in by_path):
        inner = {path.partition(".")[2]: it for path, it in by_path.items() if path.startswith(f"{key}.")}
        properties[key] = _nested(inner) if inner else by_path[key]
    return _object(properties)


def _contract_in_words(currency: str, dialect: Dialect) -> str:
    names = {field: f'"{dialect.path_of(field)}"' for field in CONTRACT_FIELDS}
    words = {meaning: " or ".join(f'"{it}"' for it in dialect.words_for(meaning)) for meaning in _MEANINGS}
    return _CONTRACT.format(
        **names,
        actions=dialect.actions_key or "actions",
        words=", ".join(f"{words[meaning]} {purpose}" for meaning, purpose in _MEANINGS.items() if words[meaning]),
        sizes="\n".join(
            f"- {names[key]}: {SIZES.get(key, SIZES['target_pct']).meaning.format(currency=currency)}"
            for key in dialect.sizes
        ),
    )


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
