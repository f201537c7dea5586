"""A gateway between language models and money that never makes up an order."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from msgspec import json as _json

from ordergate._name_clashes import check_names as _check_names

_check_names("contracts", "gateway")

from contracts.actions import ContractRules
from contracts.adjustments import Adjustment, Adjustments
from contracts.amounts import to_json as _to_json
from contracts.backtests import Blocked, Report, Trade
from contracts.controls import Control
from contracts.corporate_actions import ActionRecord
from contracts.decisions import Decision, Question, Verdict
from contracts.exits import Exit
from contracts.findings import Finding
from contracts.limits import Breach, ProposedOrder
from contracts.market import Quote
from contracts.orders import Execution, OrderView
from contracts.views import Gauge, Headroom, Instructions, OrderPage, OrderRecord, QuotesTaken
from contracts.views import PortfolioView as Portfolio
from contracts.views import PositionView as Position
from gateway.parsing import contract as _contract
from gateway.parsing.dialects import in_dialect as _in_dialect
from gateway.parsing.kinds import kinds_named as _kinds_named

if TYPE_CHECKING:
    from gateway.clients.calls import Proposed, Submitted
    from gateway.clients.clients import AsyncClient, Client
    from gateway.clients.encoding import AgentResult, SdkObject
    from gateway.clients.errors import Error, OutcomeUnknown, Problem, Refused, Unavailable
    from ordergate._backtest import Backtest
else:

    def __getattr__(name: str) -> object:
        """Loads the clients and the backtest on first use, so that a bot which only checks pays for no HTTP library."""
        if name == "Backtest":
            return import_module("ordergate._backtest").Backtest
        if name in __all__:
            for part in ("errors", "calls", "clients"):
                if found := getattr(import_module(f"gateway.clients.{part}"), name, None):
                    return found
        raise AttributeError(f"module 'ordergate' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "ActionRecord",
    "Adjustment",
    "Adjustments",
    "AsyncClient",
    "Backtest",
    "Blocked",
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
    "Instructions",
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
    "Quote",
    "QuotesTaken",
    "Refused",
    "Report",
    "Submitted",
    "Trade",
    "Unavailable",
    "Verdict",
    "check",
    "to_dict",
    "to_json",
]


def check(
    text: "str | bytes | SdkObject | AgentResult",
    *,
    aliases: Mapping[str, str] | None = None,
    ignore_fields: Iterable[str] = (),
    order_tools: Iterable[str] = (),
    dialect: str | Mapping[str, Any] | None = None,
    prose: Literal["read", "refuse"] = "read",
    supports: Iterable[str] = (),
) -> Decision:
    """Give each action in a model's response a verdict, by the contract alone. Nothing is executed.

    Whatever `text` holds, the answer is a decision: one that cannot be read has the status `refused`.

    Args:
        text: The response as the model or its provider returned it, an SDK's or LangChain's reply object, or a
            pydantic-ai result.
        aliases: Other names for tickers, such as `{"BTCUSD": "BTC-USD"}`.
        ignore_fields: Fields of your own that never change a trade, to treat as commentary.
        order_tools: Tools whose calls carry orders, beside `submit_actions`.
        dialect: One of the shipped dialects, such as `"nofx"`, or your own, with the keys of a `[dialects.NAME]`
            table. An unknown name or an invalid table raises ValueError.
        prose: With `"refuse"`, only tool calls and replies that are nothing but the decision are read.
        supports: The kinds of action that your executor carries out, of `targets`, `exits`, `cancel` and `shorts`.

    >>> check('{"ticker": "GLD", "action": "sell", "pct": 0}').verdicts[0].reason
    'pct 0 outside (0, 100] on sell'
    """
    if not isinstance(text, (str, bytes)):
        text = _body_of(text)
    if not (aliases or ignore_fields or order_tools or supports) and dialect is None and prose == "read":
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
        supports=_kinds_named(_strings("supports", supports)),
    )
    if dialect is None or isinstance(dialect, str):
        return _contract.check(text, _in_dialect(dialect, rules))
    from ordergate._own_dialect import in_own_dialect

    return _contract.check(text, in_own_dialect(dialect, rules))


def to_json(result: object) -> str:
    """Any result, or a list or dict of them, as the HTTP API writes it. Amounts are strings with every digit."""
    return _to_json(result).decode()


def to_dict(result: object) -> Any:
    """`to_json` as plain dicts and lists, to put inside JSON of your own."""
    return _json.decode(_to_json(result))


def _body_of(reply: "SdkObject | AgentResult") -> bytes:
    from gateway.clients.encoding import is_reply_object, response_body

    if not is_reply_object(reply):
        raise TypeError(
            f"check() takes a finished reply object, or the response as str or bytes, not {type(reply).__name__}; "
            "pass the raw text, or the object that the SDK returned"
        )
    return response_body(reply)


def _strings(option: str, values: Iterable[str]) -> list[str]:
    if isinstance(values, str):
        raise TypeError(f"{option} takes a list of names; write [{values!r}]")
    strings = list(values)
    for value in strings:
        if not isinstance(value, str):
            raise TypeError(f"{option} takes names as str, not {type(value).__name__}")
    return strings
