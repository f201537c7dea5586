"""Recognises a map of actions keyed by ticker, and an incomplete action beside complete ones."""

import re
from typing import Any

from contracts.reading import Garbled, Repeated
from gateway.parsing import vocabulary
from gateway.parsing.tracing import with_key_as
from gateway.parsing.vocabulary import Vocabulary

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


def is_ticker_map(value: dict[str, Any], keys: Vocabulary) -> bool:
    """Whether an object outside the actions key maps tickers to actions, and is not a wrapper around one action."""
    return any(_is_entry(key, entry, keys) for key, entry in value.items())


def _is_entry(key: str, given: Any, keys: Vocabulary) -> bool:
    action = given.values[0] if isinstance(given, Repeated) else given
    if not isinstance(action, dict) or not _SYMBOL.fullmatch(key) or not keys.has_action_word(action):
        return False
    if vocabulary.is_reasoning_key(key):
        return False
    own = keys.ticker_keys(action)
    if not own and _LABEL.fullmatch(key):
        return False
    if key == key.upper():
        return True
    return _names(action[own[0]], key) if own else len(key) <= _LONGEST_LOWER_CASE_SYMBOL


def split_ticker_map(value: dict[str, Any], keys: Vocabulary, *, under_key: bool) -> tuple[list[Any], dict[str, Any]]:
    """The actions of a map keyed by ticker, and its other keys. `under_key` says that it is under the actions key."""
    items, beside = [], {}
    for key, entry in value.items():
        in_capitals = key == key.upper() and _SYMBOL.fullmatch(key)
        holds_fields = isinstance(entry, dict | list | Repeated | Garbled)
        if not vocabulary.is_reasoning_key(key) and (
            in_capitals or (under_key and holds_fields) or _is_entry(key, entry, keys)
        ):
            items.append(_entry_as_action(value, key, keys))
        else:
            beside[key] = entry
    return items, beside


def _entry_as_action(holder: dict[str, Any], key: str, keys: Vocabulary) -> Any:
    given = holder[key]
    fields = given.values[0] if isinstance(given, Repeated) else given
    if not isinstance(fields, dict):
        return fields
    own = keys.ticker_keys(fields)
    if not own and _LABEL.fullmatch(key):
        return fields
    name = own[0] if own else vocabulary.TICKER_KEY
    action = with_key_as(name, fields, holder, key)
    if isinstance(given, Repeated):
        action[name] = Repeated((key,) * len(given.values))
    elif fields.get(name) is not None and not _names(fields[name], key):
        action[name] = Repeated((key, fields[name]))
    return action


def _names(ticker: Any, key: str) -> bool:
    return isinstance(ticker, str) and vocabulary.symbol_of(ticker) == vocabulary.symbol_of(key)
