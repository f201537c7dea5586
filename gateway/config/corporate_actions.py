"""Corporate actions as people write them: a request's body, or a file of them."""

import re
from decimal import Decimal
from typing import Annotated, Any

from msgspec import Struct
from msgspec.structs import asdict

from contracts.corporate_actions import ActionType, CorporateAction, ratio_of
from gateway.config.convert import InvalidInput, shown
from gateway.config.json_schema import takes
from gateway.config.values import Currency, Label, Moment, Name, NonZero, Positive, Ticker, matching, number_or_text

_NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,18})?"
_RATIO = re.compile(rf"({_NUMBER})(?:(?:/|-for-| for )({_NUMBER}))?")
_RULE = 'new shares for each old one, such as "4", "1.5" or "1/3"'


@takes(**number_or_text({"type": "number", "exclusiveMinimum": 0}, _RATIO.pattern), description=f"A ratio: {_RULE}.")
def _ratio(value: Any) -> str:
    # Not "4:1", which sources write either way round.
    if not (match := _RATIO.fullmatch(str(value))):
        raise ValueError(f"must be {_RULE}, not {shown(value)}")
    return ratio_of(Decimal(match[1]), Decimal(match[2] or 1))


# Not "." or "..", which cannot be a part of a URL's path.
_ID = r"(?!\.\.?$)[A-Za-z0-9.][A-Za-z0-9_.:+@-]{0,127}"
ActionId = Annotated[
    str, matching(_ID, "up to 128 letters, digits, '_', '.', ':', '+', '@' or '-'; start it with a letter or a digit")
]


class Announcement(Struct, frozen=True):
    """A split takes `ticker` and `ratio`, and a dividend `ticker` and `per_share`. Interest and a fee take `account`
    and `amount`. The other types take `ticker`, and block it."""

    id: ActionId
    type: ActionType
    ticker: Ticker | None = None
    ratio: Annotated[str, _ratio] | None = None
    per_share: Positive | None = None
    amount: NonZero | None = None
    account: Name | None = None
    effective: Moment | None = None
    note: Label | None = None
    new_ticker: Ticker | None = None
    currency: Currency | None = None

    def action(self) -> CorporateAction:
        try:
            return CorporateAction(**asdict(self))
        except ValueError as error:
            raise InvalidInput(str(error)) from None
