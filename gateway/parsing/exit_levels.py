"""Reads an action's exit levels: each a price, or a distance such as "8%"."""

from typing import Any

from contracts.action_table import LEVELS, WORDS, ActionWord, Kind
from contracts.amounts import HUNDRED, ZERO, is_amount, plain
from contracts.findings import Finding, finding
from gateway.parsing.fields import is_off, says_none
from gateway.parsing.kinds import unsupported
from gateway.parsing.numerals import number_in
from gateway.parsing.quoting import quoted

_DISTANCE = 'one distance below 100% such as "8%"'


def read_exits(
    stated: dict[str, Any], word: ActionWord, supports: frozenset[Kind], notes: list[Finding]
) -> dict[str, str] | Finding:
    """A buy without its stop would be another, riskier order. Without its take-profit it is the same one."""
    levels, takes_exits = {}, WORDS[word].takes_exits
    for key in LEVELS:
        if key not in stated:
            continue
        value = stated[key]
        if _is_filler(key, value, takes_exits):
            notes.append(finding("filler_dropped", key=key, given=quoted(value), why="it changes nothing"))
        elif not takes_exits:
            return finding("not_representable", what=f"{key} {quoted(value)} on a {word}")
        elif why := unsupported(key, f"{key} {quoted(value)}", supports):
            return why
        elif level := _level(key, value):
            levels[key] = level
            if isinstance(value, str) and level != value:
                notes.append(finding("value_repaired", key=key, given=quoted(value), value=level))
        elif key != "take_profit":
            return _unreadable_stop(key, value)
        else:
            notes.append(finding("field_dropped", key=f"{key} {quoted(value)}", why="it is not one price or distance"))
    return finding("level_missing") if word == "set_exits" and not levels else levels


def _is_filler(key: str, value: object, takes_exits: bool) -> bool:
    if key == "trailing_stop":
        return is_off(value)
    # On a buy, 0 may mean no stop or a stop that the model failed to work out, so it is not filler there.
    is_zero = not takes_exits and 0 in (number_in(value, "$"), number_in(value, "%"))
    return is_zero or value is False or says_none(value)


def _level(key: str, value: object) -> str | None:
    is_distance = isinstance(value, str) and value.rstrip().endswith(("%", "％"))
    number = number_in(value, "%" if is_distance else "$")
    if number is None or number <= ZERO or not is_amount(number):
        return None
    if not is_distance:
        return None if key == "trailing_stop" else plain(number)
    return f"{plain(number)}%" if key == "take_profit" or number < HUNDRED else None


def _unreadable_stop(key: str, value: object) -> Finding:
    if key == "stop_loss":
        return finding("price_invalid", detail=f"stop_loss {quoted(value)} is not one positive price, or {_DISTANCE}")
    if (number_in(value, "") or ZERO) > ZERO:
        return finding("unit_ambiguous", key=key, given=quoted(value), why="it may be a percentage or an amount")
    return finding("price_invalid", detail=f"{key} {quoted(value)} is not {_DISTANCE}")
