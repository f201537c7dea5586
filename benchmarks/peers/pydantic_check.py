"""The do-it-yourself validator: `json.loads`, then a Pydantic model for each action."""

import json
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator


class Action(BaseModel):
    ticker: str = Field(min_length=1, max_length=32)
    action: Literal["buy", "sell", "hold"]
    pct: float

    @model_validator(mode="after")
    def _is_in_range(self) -> Self:
        if not (0 < self.pct <= 100 or (self.pct == 0 and self.action == "hold")):
            raise ValueError(f"pct {self.pct} outside (0, 100] on {self.action}")
        return self


def check(body: bytes) -> list[Action | str]:
    """Each action, or why it is invalid."""
    results: list[Action | str] = []
    for item in json.loads(body)["actions"]:
        try:
            results.append(Action.model_validate(item))
        except ValidationError as error:
            results.append(error.errors()[0]["msg"])
    return results


def verdicts(body: bytes) -> list[dict[str, Any]]:
    return [
        {"status": "rejected", "reason": it} if isinstance(it, str) else {"status": "admitted", **it.model_dump()}
        for it in check(body)
    ]
