"""A gateway between language models and money that never makes up an order."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Literal

from ordergate._name_clashes import check_names as _check_names

_check_names("contracts", "gateway")

from contracts.actions import ContractRules
from contracts.controls import Control
from contracts.decisions import Decision, Question, Verdict
from contracts.exits import Exit
from contracts.findings import Finding
from contracts.limits import Breach, ProposedOrder
from contracts.orders import Execution, OrderView
from contracts.views import Gauge, Headroom, OrderPage, OrderRecord, QuotesTaken
from contracts.views import PortfolioView as Portfolio
from contracts.views import PositionView as Position
from gateway.parsing import contract as _contract
from gateway.parsing.dialects import in_dialect as _in_dialect

if TYPE_CHECKING:
    from gateway.clients.calls import Proposed, Submitted
    from gateway.clients.clients import AsyncClient, Client
    from gateway.clients.errors import Error, OutcomeUnknown, Problem, Refused, Unavailable
else:

    def __getattr__(name: str) -> object:
        """Loads the clients on first use, so that a bot which only checks pays for no HTTP library."""
        if name in __all__:
            for part in ("errors", "calls", "clients"):
                if found := getattr(import_module(f"gateway.clients.{part}"), name, None):
                    return found
        raise AttributeError(f"module 'ordergate' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "AsyncClient",
    "Breach",
    "Client",
    "Control",
    "Decision",
    "Error",
    "Execution",
    "Exit",
    "Finding",
    "Gauge",
    "Headroom",
    "OrderPage",
    "OrderRecord",
    "OrderView",
    "OutcomeUnknown",
    "Portfolio",
    "Position",
    "Problem",
    "Proposed",
    "ProposedOrder",
    "Question",
    "QuotesTaken",
    "Refused",
    "Submitted",
    "Unavailable",
    "Verdict",
    "check",
]


def check(
    text: str | bytes,
    *,
    aliases: Mapping[str, str] | None = None,
    ignore_fields: Iterable[str] = (),
    order_tools: Iterable[str] = (),
    dialect: str | None = None,
    prose: Literal["read", "refuse"] = "read",
) -> Decision:
    """Give each action in a model's response a verdict, by the contract alone. Nothing is executed.

    Whatever `text` holds, the answer is a decision: one that cannot be read has the status `refused`.

    Args:
        text: The response as the model or its provider returned it.
        aliases: Other names for tickers, such as `{"BTCUSD": "BTC-USD"}`.
        ignore_fields: Fields of your own that never change a trade, to treat as commentary.
        order_tools: Tools whose calls carry orders, beside `submit_actions`.
        dialect: One of the shipped dialects, such as `"nofx"`. An unknown name raises ValueError.
        prose: With `"refuse"`, only tool calls and replies that are nothing but the decision are read.

    >>> check('{"ticker": "GLD", "action": "sell", "pct": 0}').verdicts[0].reason
    'pct 0 outside (0, 100] on sell'
    """
    if not isinstance(text, (str, bytes)):
        raise TypeError(
            f"check() takes the response as str or bytes, not {type(text).__name__}; "
            "pass the raw text, or an SDK object's model_dump_json()"
        )
    if not (aliases or ignore_fields or order_tools) and dialect is None and prose == "read":
        return _contract.check(text)
    if prose not in ("read", "refuse"):
        raise ValueError(f'prose takes "read" or "refuse", not {prose!r}')
    if not isinstance(aliases, Mapping | None):
        raise TypeError(f'aliases takes a mapping such as {{"BTCUSD": "BTC-USD"}}, not {type(aliases).__name__}')
    aliases = aliases or {}
    names, tickers = _strings("aliases", aliases.keys()), _strings("aliases", aliases.values())
    rules = ContractRules(
        aliases={name.upper(): ticker.upper() for name, ticker in zip(names, tickers, strict=True)},
        ignore_fields=frozenset(name.lower() for name in _strings("ignore_fields", ignore_fields)),
        order_tools=frozenset(_strings("order_tools", order_tools)),
        reads_prose=prose == "read",
    )
    return _contract.check(text, rules if dialect is None else _in_dialect(dialect, rules))


def _strings(option: str, values: Iterable[str]) -> list[str]:
    if isinstance(values, str):
        raise TypeError(f"{option} takes a list of names; write [{values!r}]")
    strings = list(values)
    for value in strings:
        if not isinstance(value, str):
            raise TypeError(f"{option} takes names as str, not {type(value).__name__}")
    return strings
