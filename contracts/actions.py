"""An action that passed the contract."""

from decimal import Decimal
from operator import attrgetter
from typing import Literal, final, get_args

from msgspec import Struct, field
from msgspec.structs import replace

from contracts.action_table import NO_KINDS, SIZES, ActionWord, Kind
from contracts.amounts import plain
from contracts.dialects import SHIPPED, Dialect
from contracts.findings import Finding

TimeInForce = Literal["day", "gtc"]
PlainField = Literal[
    "ticker", "action", "pct", "quantity", "notional", "limit_price", "time_in_force", "stop_loss", "take_profit"
]
StatedField = Literal[PlainField, "target_pct", "trailing_stop", "order_id", "leverage", "position_quantity"]
STATED_FIELDS: tuple[StatedField, ...] = get_args(StatedField)
"""All that an action can state. A verdict has them under the same names."""
stated_values = attrgetter(*STATED_FIELDS)
stated_sizes = attrgetter(*SIZES)


@final
class Action(Struct, frozen=True, omit_defaults=True, gc=False):
    """Holds only what the model stated. An order has exactly one size."""

    index: int
    ticker: str
    action: ActionWord
    pct: Decimal | None = None
    quantity: Decimal | None = None
    notional: Decimal | None = None
    limit_price: Decimal | None = None
    time_in_force: TimeInForce | None = None
    notes: tuple[Finding, ...] = ()
    stop_loss: str | None = None
    take_profit: str | None = None
    """Each a price, or a distance such as "8%". On a hold they repeat the levels in force, or else move them."""
    trailing_stop: str | None = None
    """Always a distance."""
    target_pct: Decimal | None = None
    order_id: str | None = None
    """On a cancel: the one order that it is for."""
    leverage: Decimal | None = None
    """On an entry. It decides the margin, and never a `quantity` or a `notional`."""
    position_quantity: Decimal | None = None
    """On a full exit: what the model takes the position to be. Negative only where it says that it is short."""

    @property
    def signature(self) -> str:
        """The same for two actions that state the same order."""
        amounts = [self.pct, self.quantity, self.notional, self.limit_price]
        if self.target_pct is not None:  # Stores hold signatures, so those without a target keep their form.
            amounts.append(self.target_pct)
        return " ".join((self.action, self.ticker, *("-" if it is None else plain(it)[:80] for it in amounts)))


def noting(action: Action, *notes: Finding) -> Action:
    return replace(action, notes=(*action.notes, *notes)) if notes else action


class ContractRules(Struct, frozen=True):
    """The settings that reading and the contract depend on."""

    aliases: dict[str, str] = {}
    """Upper-case alias to listed ticker."""
    ignore_fields: frozenset[str] = frozenset()
    """Lower-case names of fields to treat as commentary."""
    order_tools: frozenset[str] = frozenset()
    """Tools that carry orders, beside `submit_actions`."""
    known_dialects: dict[str, Dialect] = field(default_factory=lambda: SHIPPED)
    dialect: Dialect | None = None
    dialect_name: str | None = None
    """The chosen one of them, which `gateway.parsing.dialects.in_dialect` sets."""
    reads_prose: bool = True
    currency: str | None = None
    """The account's, where there is one."""
    supports: frozenset[Kind] = NO_KINDS
    """The newer kinds of action that whoever executes the verdicts can carry out."""
    reads_strategy: bool = False
    """Whether the reader looks for a strategy, in place of actions."""
    subunit_tickers: frozenset[str] = frozenset()
    """Those that are quoted in hundredths of `currency`, so that a price has to name its unit."""
