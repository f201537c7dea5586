"""Converts CCXT's orders and exceptions to the gateway's types."""

import re
from decimal import Decimal
from functools import reduce
from http import HTTPStatus
from typing import Any

from contracts.amounts import EXACT, ZERO
from contracts.orders import Order, OrderStatus, Report
from executors.ccxt.exchange import SentRequest
from executors.protocol import BrokerError

Record = dict[str, Any]

_STATUSES: dict[str | None, OrderStatus] = {
    None: "open",  # Many exchanges acknowledge an order with its id alone.
    "open": "open",
    "canceling": "open",
    "closed": "filled",
    "canceled": "cancelled",
    "expired": "expired",
    "rejected": "rejected",
}
# With their descendants. Any other exception, the bare ExchangeError included, leaves an order unknown.
REFUSALS = frozenset(
    {"InsufficientFunds", "InvalidOrder", "BadRequest", "AuthenticationError"}
    | {"OperationRejected", "ArgumentsRequired", "NotSupported"}
)
_DUPLICATE = re.compile(r"duplicate|must be unique|already exist", re.IGNORECASE)


def number(value: object) -> Decimal:
    return ZERO if value is None else Decimal(str(value))


def rows(reply: object) -> list[Record]:
    """CCXT would take a reply that is no list for an empty one."""
    if not isinstance(reply, list):
        raise BrokerError("the exchange's reply is not the list that was asked for")
    return reply


def is_duplicate(error: Exception) -> bool:
    """Whether the error says that the client order id was used before. Few exchanges raise DuplicateOrderId."""
    return bool(_DUPLICATE.search(f"{type(error).__name__} {error}"))


def is_refusal(
    error: Exception, requests: list[SentRequest], refusals: frozenset[str] = REFUSALS, mark: str | None = None
) -> bool:
    """Whether it is certain that no order was placed. `mark` is a pattern that only a refusal's text has."""
    if not requests:
        return True
    *earlier, last = requests
    # Some exchanges place an order and then read it back, and only the reading may have failed.
    if last.status is None or last.status >= 500 or any(it.method != "GET" for it in earlier):
        return False
    if last.status == HTTPStatus.TOO_MANY_REQUESTS or (mark and re.search(mark, str(error))):
        return True
    return any(it.__name__ in refusals for it in type(error).__mro__)


def fees_of(record: Record) -> list[Record]:
    return [fee for fee in record.get("fees") or [record.get("fee")] if fee and fee.get("cost") is not None]


def is_open(placed: Record) -> bool:
    return placed["status"] not in ("closed", "canceled", "expired", "rejected")


def status_of(placed: Record, filled: Decimal, order: Order) -> OrderStatus:
    if not placed.get("id") or (status := _STATUSES.get(placed["status"])) is None:
        raise BrokerError("the exchange gave an order no id, or an unknown status")
    if status == "open" and filled:
        return "partially_filled"
    if status == "rejected" and filled:
        return "cancelled"
    # To CCXT, closed only means that it is over.
    return "cancelled" if status == "filled" and filled < order.quantity else status


def report_of(placed: Record, fees: list[Record], order: Order, market: Record) -> Report:
    quantity = number(placed["filled"])
    status = status_of(placed, quantity, order)
    value = number(placed["cost"]) or EXACT.multiply(quantity, number(placed["average"]))
    if (quantity and not value) or (placed["status"] == "closed" and placed["filled"] is None):
        raise BrokerError("the exchange reported a fill without its quantity or its price")

    def paid(currency: str) -> Decimal:
        """The fees in `currency`, at least 0. Reconciliation finds rebates, and fees in a third currency."""
        return max(ZERO, reduce(EXACT.add, (number(it["cost"]) for it in fees if it.get("currency") == currency), ZERO))

    return Report(status, quantity, value if quantity else ZERO, paid(market["quote"]), None, paid(market["base"]))
