"""Serialises parsed actions as a response again. Numbers keep their digits, and invalid values stay invalid."""

import json
from decimal import Decimal
from typing import Any

from contracts.actions import ContractRules
from contracts.reading import Garbled, Reading, Repeated
from gateway.parsing.reader import read


def compose(items: list[Any], commentary: dict[str, Any] | None, rules: ContractRules) -> bytes:
    value = {"actions": items, **(commentary or {})}
    response = write_json(value).encode(errors="replace")
    reading = read(response, rules)
    if isinstance(reading, Reading) and reading.items == items:
        return response
    # In its new place, some garbled text reads differently, as `12,5` does in an array.
    return write_json(value, garbled="NaN").encode(errors="replace")


def write_json(value: Any, garbled: str | None = None) -> str:
    """Valid JSON, unless `value` holds something garbled, which is written as it was, or else as `garbled`."""
    if isinstance(value, dict):
        members = (
            f"{write_json(key)}: {write_json(each, garbled)}"
            for key, given in value.items()
            for each in _values_of(given)
        )
        return f"{{{', '.join(members)}}}"
    if isinstance(value, list):
        return f"[{', '.join(write_json(each, garbled) for each in value)}]"
    if isinstance(value, Garbled):
        return garbled or value.text
    if type(value) in (int, Decimal):
        return str(Decimal(value))
    return json.dumps(value, ensure_ascii=False)


def _values_of(given: Any) -> list[Any]:
    return [each for value in given.values for each in _values_of(value)] if isinstance(given, Repeated) else [given]
