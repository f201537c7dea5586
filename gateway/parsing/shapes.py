"""Recognises actions in a map keyed by ticker or under a key such as `orders`, and incomplete actions."""

import re
from typing import Any

from contracts.reading import Garbled, Repeated
from gateway.parsing import vocabulary
from gateway.parsing.refusal import Budget
from gateway.parsing.synonyms import wrapper_kind
from gateway.parsing.tracing import with_key_as
from gateway.parsing.vocabulary import Vocabulary, is_reasoning_key, values_of

_SYMBOL = re.compile(r"[$^]?[A-Za-z0-9][A-Za-z0-9.\-/:=_]{0,23}")
_LONGEST_LOWER_CASE_SYMBOL = 9
# Keys that label an action and name no instrument. In capitals, the short ones could be listed symbols.
_LABEL = re.compile(
    r"(?i:(?:action|order|trade|decision|signal|result|response|answer|output|example|sample|option|choice|previous"
    r"|current|final|first|second|third|rejected|proposal|position|stock|asset|default|payload|params|input|buy|sell"
    r"|hold)s?)[_ -]?\d{0,3}|(?:[Dd]ata|[Pp]lan|[Nn]ext|[Ll]ast|[Ss]tep|[Ii]tem|[Ii]dea|args|body|json)[_ -]?\d{0,3}"
    r"|\d\d?"
)


def is_broken_action(value: Any, keys: Vocabulary) -> bool:
    if isinstance(value, Garbled):
        return not keys.mentions_actions_key(value.text)
    return isinstance(value, dict) and bool(keys.ticker_keys(value)) and not keys.actions_keys(value)


def wrapper_keys(value: dict[str, Any], keys: Vocabulary, budget: Budget) -> list[str]:
    """The keys of `value` that stand for `actions`, such as `orders` or `decision`."""
    budget.spend(1 + len(value) // 4)
    found = []
    for key, given in value.items():
        kind = wrapper_kind(key) if isinstance(given, dict | list | Repeated) else None
        # Beside an id or a tool's name, a `result` is that tool's.
        if kind is None or (kind == "generic" and not all(it == key or is_reasoning_key(it) for it in value)):
            continue
        if any((kind == "list" and it in ([], {})) or _holds_actions(it, keys, budget) for it in values_of(given)):
            found.append(key)
    return found


def _holds_actions(value: Any, keys: Vocabulary, budget: Budget) -> bool:
    """Under a key other than `actions`, only an action with both its word and its ticker shows what the key means."""
    if isinstance(value, list):
        budget.spend(len(value))
        return any(isinstance(item, dict) and _is_whole_action(item, keys) for item in value)
    if not isinstance(value, dict):
        return False
    if keys.actions_keys(value) or _is_whole_action(value, keys) or is_ticker_map(value, keys):
        return True
    return not keys.is_action(value) and bool(wrapper_keys(value, keys, budget))


def _is_whole_action(value: dict[str, Any], keys: Vocabulary) -> bool:
    return keys.is_action(value) and bool(
        keys.tickers(value) and (keys.has_action_word(value) or keys.word_keys(value))
    )


def is_ticker_map(value: dict[str, Any], keys: Vocabulary) -> bool:
    """Whether an object outside the actions key maps tickers to actions, and is not a wrapper around one action."""
    return any(_is_entry(key, entry, keys) for key, entry in value.items())


def _is_entry(key: str, given: Any, keys: Vocabulary) -> bool:
    action = given.values[0] if isinstance(given, Repeated) else given
    if not isinstance(action, dict) or not _SYMBOL.fullmatch(key) or is_reasoning_key(key):
        return False
    # `"flow": {"side": "buy", "qty": 500}` is market data, so with such names the key must be in capitals.
    if not keys.has_action_word(action) and not (key.isupper() and keys.has_side(action)):
        return False
    own = keys.tickers(action)
    if not own and _LABEL.fullmatch(key):
        return False
    if key == key.upper():
        return True
    return _names(own[0], key) if own else len(key) <= _LONGEST_LOWER_CASE_SYMBOL


def split_ticker_map(value: dict[str, Any], keys: Vocabulary, *, under_key: bool) -> tuple[list[Any], dict[str, Any]]:
    """The actions of a map keyed by ticker, and its other keys. `under_key` says that it is under the actions key."""
    items, beside = [], {}
    for key, entry in value.items():
        in_capitals = key == key.upper() and _SYMBOL.fullmatch(key)
        holds_fields = isinstance(entry, dict | list | Repeated | Garbled)
        if not is_reasoning_key(key) and (in_capitals or (under_key and holds_fields) or _is_entry(key, entry, keys)):
            items.append(_entry_as_action(value, key, keys))
        else:
            beside[key] = entry
    return items, beside


def _entry_as_action(holder: dict[str, Any], key: str, keys: Vocabulary) -> Any:
    given = holder[key]
    fields = given.values[0] if isinstance(given, Repeated) else given
    if not isinstance(fields, dict):
        return fields
    own = [ticker for ticker in keys.tickers(fields) if ticker is not None]
    if not own and _LABEL.fullmatch(key):
        return fields
    agrees = not isinstance(given, Repeated) and all(_names(ticker, key) for ticker in own)
    flat = [name for name in keys.ticker_keys(fields) if not isinstance(fields[name], dict)]
    if own and agrees and not flat:
        return fields  # The dialect reads the ticker from a nested object.
    name = flat[0] if flat else vocabulary.TICKER_KEY
    action = with_key_as(name, fields, holder, key)
    if not agrees:
        action[name] = Repeated((key,) * len(given.values) if isinstance(given, Repeated) else (key, *own))
    return action


def _names(ticker: Any, key: str) -> bool:
    return isinstance(ticker, str) and vocabulary.symbol_of(ticker) == vocabulary.symbol_of(key)
