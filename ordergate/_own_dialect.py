"""Validates a dialect that is given to `check`, as the configuration's are."""

import warnings
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import replace

from contracts.actions import ContractRules
from contracts.dialects import SHIPPED, Dialect
from gateway.config.convert import convert
from gateway.config.dialects import dialect_faults, dialect_warnings
from gateway.config.policy import Policy
from gateway.parsing.dialects import in_dialect

_NAME = "own"


def in_own_dialect(table: Mapping[str, Any], rules: ContractRules) -> ContractRules:
    """Raises ValueError for an invalid table."""
    if not isinstance(table, Mapping):
        raise TypeError(f"dialect takes a name or a mapping, not {type(table).__name__}")
    known, cautions = _validated(msgspec.json.encode(table, enc_hook=_as_dict))
    for caution in cautions:
        warnings.warn(caution, stacklevel=3)
    return in_dialect(_NAME, replace(rules, known_dialects=known))


def _as_dict(value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"a dialect holds text, lists and mappings, not {type(value).__name__}")
    return dict(value)


@lru_cache(maxsize=32)
def _validated(table: bytes) -> tuple[dict[str, Dialect], list[str]]:
    policy = convert({"dialects": {_NAME: msgspec.json.decode(table)}}, Policy)
    if faults := list(dialect_faults(policy)):
        raise ValueError("; ".join(faults))
    return SHIPPED | policy.dialects, list(dialect_warnings(policy))
