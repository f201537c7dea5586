"""Holdings that the gateway did not buy: a short, and a coin with no quote."""

from decimal import Decimal

import pytest

from contracts.brokers import AssetRules
from gateway.commands.transfers import apart_from_pnl
from gateway.ledger.broker_events import Adopted, RulesLearned
from gateway.views.portfolio import portfolio_view
from portfolio import Position
from tests.harness import Core, buy
