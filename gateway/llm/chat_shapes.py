"""Writes admitted actions the way the model laid them out, since that is what its bot parses."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from contracts.action_table import LEVELS, PLAIN_SIZES, SIZES, TARGETS
from contracts.actions import ContractRules
from contracts.amounts import EXACT, plain, to_json_with_numbers
from contracts.decisions import Verdict
from contracts.dialects import Dialect
from contracts.reading import Garbled, Layout, Reading, Repeated
from gateway.parsing.dialects import dialect_for, field_of, fields_in, members
from gateway.parsing.encoding import decode
from gateway.parsing.reader import locate
from gateway.parsing.synonyms import means_all, synonym

_KEY = re.compile(r"""(\w++)\\*+["'”’]?\s*+[:：]""")
_ENCODED_ACTIONS = re.compile(r'\s*+[\[{].*"(?:action|side)"', re.IGNORECASE | re.DOTALL)


class Passed(NamedTuple):
    """An admitted action, and the item in which the model stated it."""

    item: dict[str, Any]
    verdict: Verdict


class Shape(Struct, frozen=True):
    layout: Layout
    commentary: dict[str, Any]
    repeats_ticker: bool = True
    """Whether an action has its ticker inside it, which in a map it need not."""
    states_word: bool = True
    """Whether an action holds its action word. False in a call whose tool's name is that word."""
    tag: str | None = None


def shape_of(source: bytes, reading: Reading, rules: ContractRules) -> Shape:
    """How the model laid out `source`: a message's content or one call's arguments, parsed as `reading`."""
    text, dialect = decode(source), rules.dialect
    tag = dialect.tag if dialect and dialect.tag and f"<{dialect.tag}>" in text else None
    repeats_ticker = True
    if reading.layout.form == "map":
        inner_keys = (name for it in locate(source, rules) if it for name in _KEY.findall(text, *it.span))
        repeats_ticker = any((field_of(name, dialect) or synonym(name, "A")) == "ticker" for name in inner_keys)
    return Shape(reading.layout, reading.commentary or {}, repeats_ticker, tag=tag)


def write(shape: Shape, passed: Sequence[Passed], required: frozenset[str], rules: ContractRules) -> str:
    """JSON for `passed` alone. `required` holds the keys that the bot's own schema cannot do without."""
    actions, dialect = [_action(it, required, shape, rules) for it in passed], rules.dialect
    commentary = _without_actions(shape.commentary, dialect)
    form, wrapper, outer = shape.layout
    value: Any = actions
    if form == "map":
        value = {_ticker(it, rules): action for it, action in zip(passed, actions, strict=True)}
        value = value if wrapper else value | commentary
    elif form == "objects" and len(actions) == 1:
        value = actions[0]
    if form == "objects" and not wrapper:
        text = "\n".join(to_json_with_numbers(action).decode() for action in actions)
    else:
        value = {wrapper: value} | commentary if wrapper else value
        for key in reversed(outer):
            value = {key: value}
        text = to_json_with_numbers(value).decode()
    return f"<{shape.tag}>{text}</{shape.tag}>" if shape.tag else text


def fits_dialect(passed: Passed, rules: ContractRules) -> bool:
    """Whether the dialect has the action's size field. If not, the bot would see an order with no size."""
    if rules.dialect is None or passed.verdict.action == "hold":
        return True
    dialect = dialect_for(passed.item, rules.dialect)
    stated = {field for _, field, given in fields_in(passed.item, rules) if given is not None}
    sizes = TARGETS if passed.verdict.target_pct is not None else [it for it in SIZES if getattr(passed.verdict, it)]
    return all(size in dialect.sizes for size in sizes if size in stated)


def _action(passed: Passed, required: frozenset[str], shape: Shape, rules: ContractRules) -> dict[str, Any]:
    written: dict[str, Any] = {}
    dialect = rules.dialect and dialect_for(passed.item, rules.dialect)
    for path, field, given in fields_in(passed.item, rules):
        if (field == "ticker" and not shape.repeats_ticker) or (field == "action" and not shape.states_word):
            continue
        keys = [path] if path in passed.item else path.split(".")
        if field and given is not None and (value := _as_read(field, given, passed, rules)) is not None:
            if field != field_of(path, dialect):
                # The bot may know only the model's name or only the contract's, and must not be left with no size.
                is_all = field == "pct" and means_all(given)
                if keys[-1] in required or not is_all:
                    _put(written, keys, given if is_all else value)
                if keys[-1] in required:
                    continue
                keys = (dialect.path_of(field) if dialect else field).split(".")
            elif dialect and (field in SIZES or _is_repaired(passed)) and not dialect.field_at(path):
                keys = dialect.path_of(field).split(".")
            _put(written, keys, value)
        # What is left of a contract field is filler, and an executor could take `"quantity": 0` for a size.
        elif _is_kept(given, dialect) and (field is None or given is None or keys[-1] in required):
            _put(written, _without_actions(keys, dialect), _without_actions(given, dialect))
    return written


def _put(holder: dict[str, Any], keys: list[str], value: object) -> None:
    for key in keys[:-1]:
        if not isinstance(holder.get(key), dict):
            holder[key] = {}
        holder = holder[key]
    if keys and holder.get(keys[-1]) is None:
        holder[keys[-1]] = value


def _as_read(field: str, given: object, passed: Passed, rules: ContractRules) -> object:
    verdict, dialect = passed.verdict, rules.dialect
    if field == "order_type":
        return None if verdict.action == "hold" else "market" if verdict.limit_price is None else "limit"
    if field == "ticker":
        return _ticker(passed, rules)
    if dialect and field == "action" and verdict.action:
        respelled = dialect.words_for(verdict.action) if _is_repaired(passed) else []
        return dialect.own_word(given) or next(iter(respelled), verdict.action)
    if dialect and verdict.action == "hold" and field in PLAIN_SIZES and dialect.paths_of(field):
        return 0  # These bots require their size on a hold too.
    value = getattr(verdict, "target_pct" if field in TARGETS else field)
    if field == "target_fraction" and value:
        value = value.scaleb(-2, EXACT)
    if field in LEVELS and value and not value.endswith("%"):
        value = Decimal(value)
    return msgspec.Raw(plain(value).encode()) if isinstance(value, Decimal) else value


def _ticker(passed: Passed, rules: ContractRules) -> str | None:
    """The ticker to write. A bot with a dialect gets its own symbol back, not the listing behind an alias."""
    if rules.dialect:
        for _, field, given in fields_in(passed.item, rules):
            if isinstance(given, str) and field == "ticker":
                return given.strip().removeprefix("$").upper()
    return passed.verdict.ticker


def _is_repaired(passed: Passed) -> bool:
    return any(note.code == "model_repaired" for note in passed.verdict.notes)


def _without_actions(value: Any, dialect: Dialect | None) -> Any:
    """Commentary without the actions inside it, which nothing has checked, and without what JSON cannot hold."""
    if isinstance(value, dict):
        kept = ((key, it) for key, it in value.items() if _is_kept(it, dialect))
        return {_without_actions(key, dialect): _without_actions(it, dialect) for key, it in kept}
    if isinstance(value, list):
        return [_without_actions(it, dialect) for it in value if _is_kept(it, dialect)]
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _is_kept(value: Any, dialect: Dialect | None) -> bool:
    if isinstance(value, dict):
        return all((field_of(path, dialect) or synonym(path, it)) != "action" for path, it in members(value, dialect))
    if isinstance(value, str):
        return not _ENCODED_ACTIONS.match(value)
    return not isinstance(value, Garbled | Repeated)
