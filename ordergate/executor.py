"""What a third party's executor needs. It registers a callable under the entry point group `ordergate.executors`."""

from ordergate._name_clashes import check_names as _check_names

_check_names("executors")

from contracts.bars import Bar
from contracts.brokers import AssetRules, Holding, Holdings, Hours, Inspection, Obstacle, PastOrder, Payment
from contracts.corporate_actions import CorporateAction
from contracts.market import Quote
from contracts.orders import Order, Report
from executors.protocol import (
    BarHistory,
    Broker,
    BrokerError,
    BulkLookup,
    CorporateActions,
    Financing,
    Inspectable,
    OrderHistory,
    is_protective,
)

__all__ = [
    "AssetRules",
    "Bar",
    "BarHistory",
    "Broker",
    "BrokerError",
    "BulkLookup",
    "CorporateAction",
    "CorporateActions",
    "Financing",
    "Holding",
    "Holdings",
    "Hours",
    "Inspectable",
    "Inspection",
    "Obstacle",
    "Order",
    "OrderHistory",
    "PastOrder",
    "Payment",
    "Quote",
    "Report",
    "is_protective",
]
