"""Alpaca's corporate actions and activities, and what the ledger makes of a listing that changes."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from msgspec.structs import replace

from contracts.corporate_actions import CorporateAction
from gateway.core.announcements import take_announced
from gateway.core.corporate_actions import is_blocked, withdraw
from tests.harness import MONDAY, Core

WEEK = timedelta(days=7)


@pytest.fixture
def broker(alpaca, connected):
    return connected(alpaca.account(table='symbols = { "BRK-B" = "BRK.B" }'))


@pytest.mark.parametrize(
    ("group", "fields", "expected"),
    [
        ("forward_splits", {"symbol": "BRK.B", "new_rate": 1.5, "old_rate": 1}, ("split", "3/2", None)),
        ("forward_splits", {"symbol": "BRK.B", "new_rate": 0, "old_rate": 1}, ("other", None, None)),
        ("forward_splits", {"symbol": "BRK.B", "new_rate": 1, "old_rate": 1}, None),
        ("reverse_splits", {"symbol": "BRK.B", "new_rate": 1, "old_rate": 3, "new_symbol": ""}, ("split", "1/3", None)),
        ("reverse_splits", {"symbol": "BRK.B", "new_symbol": "NEW"}, ("renaming", None, "NEW")),
        ("stock_dividends", {"symbol": "BRK.B", "rate": 0.05}, ("split", "21/20", None)),
        ("stock_dividends", {"symbol": "BRK.B", "rate": 1.05}, ("other", None, None)),
        ("cash_dividends", {"symbol": "BRK.B", "rate": 0.125}, ("dividend", Decimal("0.125"), None)),
        ("cash_dividends", {"symbol": "BRK.B", "rate": 0.125, "currency": "CAD"}, None),
        ("stock_mergers", {"acquiree_symbol": "BRK.B", "acquirer_symbol": "NEW"}, ("merger", None, "NEW")),
        ("stock_mergers", {"acquiree_symbol": "OTHER", "acquirer_symbol": "BRK.B"}, None),
        ("name_changes", {"old_symbol": "BRK.B", "new_symbol": "BRK.B"}, None),
    ],
)
def test_what_each_announcement_means(alpaca, broker, group, fields, expected):
    for days in -9, 1, 9:
        alpaca.announce(group, days, **fields)
    now = datetime.now(ZoneInfo("America/New_York"))
    listed = broker.announced_actions(["BRK-B", "BTC-USD"], now - WEEK, now + WEEK)
    assert [(it.type, it.ratio or it.per_share, it.new_ticker) for it in listed] == [expected] * bool(expected)
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=1)
    assert [(it.ticker, it.effective) for it in listed] == [("BRK-B", midnight)] * bool(expected)


def test_a_cash_accounts_payments_leave_out_what_the_balance_has_shown_already(alpaca, broker):
    since = datetime.now(UTC)
    alpaca.post("DIV", "5", symbol="BRK.B")
    alpaca.post("DIV", "6", symbol="BRK.B", currency="EUR")
    alpaca.post_interest("-1")
    for kind in "CFEE", "FEE":
        alpaca.post(kind, "-3", description="Coin Pair Transaction Fee (USD)")
    assert [(it.type, it.ticker, it.amount) for it in broker.payments(since)] == [
        ("dividend", "BRK-B", -5),
        ("interest", "", 1),
    ]


CONFIG = """
instruments = { GLD = { step = "1", price = "200" }, SPY = { step = "1", price = "500" } }
[accounts.paper]
cash = 0
positions = { GLD = { quantity = 10, avg_price = 200 }, SPY = { quantity = 10, avg_price = 500 } }
"""
SPLIT = CorporateAction("a", "split", "GLD", "2", effective=MONDAY + timedelta(days=1))


@pytest.mark.parametrize(
    ("listings", "shares"),
    [
        ([[SPLIT], [SPLIT]], 20),
        ([[SPLIT], []], 10),
        ([[SPLIT], [], [SPLIT]], 20),
        ([[SPLIT], [replace(SPLIT, ratio="3")]], 30),
        ([[SPLIT], [replace(SPLIT, effective=MONDAY + WEEK)]], 10),
        ([[SPLIT], [replace(SPLIT, id="b")]], 20),
    ],
)
def test_the_last_listing_before_the_ex_date_counts(listings, shares):
    core = Core(CONFIG)
    for listed in listings:
        core.run(take_announced, "feed", ["GLD"], listed)
    core.wait(days=2)
    core.run(take_announced, "feed", ["GLD"], listings[-1])
    assert core.ledger.accounts["paper"].portfolio.quantity("GLD") == shares


def test_an_operators_withdrawal_stands_and_a_change_after_the_ex_date_blocks():
    core = Core(CONFIG)
    other = replace(SPLIT, id="b", ticker="SPY")
    core.run(take_announced, "feed", ["GLD", "SPY"], [SPLIT, other])
    core.run(withdraw, "b", "ada")
    core.wait(days=2)
    core.run(take_announced, "feed", ["GLD", "SPY"], [replace(SPLIT, ratio="3"), other])
    books = core.ledger.accounts["paper"].portfolio
    assert [(books.quantity(it), is_blocked(core.ledger, it)) for it in ("GLD", "SPY")] == [(20, True), (10, False)]
