"""A buy's `stop_loss` and `take_profit`, each a price or a distance such as "8%"."""

from typing import Any

from contracts.action_table import WORDS, ActionWord
from contracts.amounts import HUNDRED, ZERO, is_amount, plain
from contracts.findings import Finding, finding
from gateway.parsing.fields import says_none
from gateway.parsing.numerals import number_in
from gateway.parsing.quoting import quoted

EXIT_FIELDS = ("stop_loss", "take_profit")


def read_exits(stated: dict[str, Any], word: ActionWord, notes: list[Finding]) -> dict[str, str] | Finding:
    """A buy without its stop would be another, riskier order. Without its take-profit it is the same one."""
    levels, takes_exits = {}, WORDS[word].takes_exits
    for key in EXIT_FIELDS:
        if key not in stated:
            continue
        value = stated[key]
        # On a buy, 0 may mean no stop or a stop that the model failed to work out, so it is not filler there.
        is_zero = not takes_exits and 0 in (number_in(value, "$"), number_in(value, "%"))
        if is_zero or value is False or says_none(value):
            notes.append(finding("filler_dropped", key=key, given=quoted(value), why="it changes nothing"))
        elif not takes_exits:
            return finding("not_representable", what=f"{key} {quoted(value)} on a {word}")
        elif level := _level(key, value):
            levels[key] = level
            if isinstance(value, str) and level != value:
                notes.append(finding("value_repaired", key=key, given=quoted(value), value=level))
        elif key == "stop_loss":
            why = 'is not one positive price, or one distance below 100% such as "8%"'
            return finding("price_invalid", detail=f"stop_loss {quoted(value)} {why}")
        else:
            notes.append(finding("field_dropped", key=f"{key} {quoted(value)}", why="it is not one price or distance"))
    return levels


def _level(key: str, value: object) -> str | None:
    is_distance = isinstance(value, str) and value.rstrip().endswith(("%", "％"))
    number = number_in(value, "%" if is_distance else "$")
    if number is None or number <= ZERO or not is_amount(number):
        return None
    if not is_distance:
        return plain(number)
    return f"{plain(number)}%" if key == "take_profit" or number < HUNDRED else None
