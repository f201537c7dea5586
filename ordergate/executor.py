"""What a third party's executor needs. It registers a callable under the entry point group `ordergate.executors`."""

from contracts.brokers import AssetRules, Holding, Holdings
from contracts.market import Quote
from contracts.orders import Order, Report
from executors.protocol import Broker, BrokerError, is_protective

__all__ = ["AssetRules", "Broker", "BrokerError", "Holding", "Holdings", "Order", "Quote", "Report", "is_protective"]
