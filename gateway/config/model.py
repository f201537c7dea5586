"""The model that the gateway calls, and what one request may spend on it. Neither is part of the policy."""

import re
from decimal import Decimal
from typing import Annotated, Any

from msgspec import Struct

from gateway.config.convert import shown
from gateway.config.endpoints import Url, Variable
from gateway.config.json_schema import takes
from gateway.config.values import Label, number_or_text, whole

_MOST = 10**9
_SECONDS = r"[0-9]{1,9}(\.[0-9]+)?([eE]-[0-9]{1,3})?"


def _switch_or_name(value: Any) -> bool | str:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and re.fullmatch(r"[!-~]{1,200}", value) and value.lower() not in ("true", "false"):
        return value
    raise ValueError(f"must be true or false, without quotes, or a model's name, not {shown(value)}")


@takes(**number_or_text({"type": "number", "minimum": 0, "exclusiveMaximum": _MOST}, _SECONDS))
def _seconds(value: Any) -> float:
    number = Decimal(value) if isinstance(value, str) and re.fullmatch(_SECONDS, value) else value
    if type(number) in (int, Decimal) and Decimal(number).is_finite() and 0 <= number < _MOST:
        return float(number)
    raise ValueError(f"must be a number of seconds, 0 or more, not {shown(value)}")


_Count = Annotated[int, whole(0, _MOST)]
_Seconds = Annotated[float, _seconds]


class ModelSettings(Struct, frozen=True):
    base_url: Url
    name: Label
    api_key_env: Variable | None = None
    """Left out, no key is sent."""
    decide: Annotated[bool | str, _switch_or_name] = False
    judge: Annotated[bool | str, _switch_or_name] = False

    def model_for(self, step: bool | str) -> str | None:
        """The model behind `decide` or `judge`. None when that step is off."""
        return self.name if step is True else step or None


class BudgetRequest(Struct, frozen=True):
    """Lowers the configured budget. A higher value changes nothing."""

    max_calls: _Count | None = None
    max_repairs: _Count | None = None
    seconds: _Seconds | None = None


class Budget(Struct, frozen=True):
    max_calls: Annotated[int, whole(0, 100)] = 5
    max_repairs: Annotated[int, whole(0, 100)] = 2
    """Attempts after the first."""
    seconds: _Seconds = 60.0

    def lowered(self, *requests: BudgetRequest | None) -> "Budget":
        def least(name: str) -> Any:
            return min(value for it in (self, *requests) if (value := getattr(it, name, None)) is not None)

        return Budget(*map(least, self.__struct_fields__))
