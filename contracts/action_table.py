"""The tables of action words and size fields. The contract, the schema, metrics and the manual derive from them."""

from typing import Literal

from msgspec import Struct

Side = Literal["buy", "sell"]
ActionWord = Literal["buy", "sell", "hold"]


class Word(Struct, frozen=True):
    name: ActionWord
    sides: tuple[Side, ...]
    """Those that its order can have. A word with none makes no order, and has no size."""
    purpose: str
    """For the prompt and the manual."""
    takes_exits: bool = False


class Size(Struct, frozen=True):
    """A field of `Action` that sizes an order. `gateway.risk.sizing` turns it into a quantity."""

    name: str
    sign: Literal["%", "$", ""]
    """The one that it may carry when it is written as text."""
    label: str
    """How a value is shown: a `str.format` template."""
    meaning: str
    """For the schema, the prompt and the manual."""


_WORDS = (
    Word("buy", ("buy",), "to buy", takes_exits=True),
    Word("sell", ("sell",), "to sell"),
    Word("hold", (), "to hold"),
)
# fmt: off
_SIZES = (
    Size("pct", "%", "{}%",
         "Percent of the available cash for a buy, or of the position for a sell. At most 100, which is all."),
    Size("quantity", "", "quantity {}", "A number of units, such as shares."),
    Size("notional", "$", "notional {}", "An amount in {currency}."),
)
# fmt: on

WORDS: dict[str, Word] = {it.name: it for it in _WORDS}
SIZES = {it.name: it for it in _SIZES}
AMOUNTS = tuple(name for name, it in SIZES.items() if it.sign != "%")
"""The sizes that are no percentage. In these, a 0 beside a real size is filler."""
