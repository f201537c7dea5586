"""What is counted and gauged, on the pure core and a hand-set clock."""

import asyncio
import json
from datetime import timedelta
from decimal import Decimal
from itertools import product

import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from contracts.action_table import ALL_KINDS, WORDS
from contracts.decisions import refusal
from contracts.findings import finding
from contracts.market import Quote
from contracts.orders import Report
from gateway.core.decide import Submission, decide
from gateway.core.events import OrderPlaced, OrderReported
from gateway.core.quotes import take_quotes
from gateway.core.records import Labels
from gateway.core.transaction import Transaction
from gateway.monitoring import labels as known
from gateway.monitoring.caller_metrics import MOST_CALLERS, MOST_FOR_ONE_BOT
from gateway.monitoring.labels import CHECK_ACCOUNT
from gateway.monitoring.metrics import Metrics
from gateway.parsing.contract import check
from tests.harness import DATA, Core, batch, buy, sell, short
from tests.risk.limits.shorthand import limited, policy, put, verdict
from tests.risk.limits.test_every_limit import BUY, ON_BUYS, ON_SELLS, SELL, TIGHT, with_a_past
from tests.risk.margin.accounts import margin, perpetual

SPY = {"ticker": "SPY"}
REFUSED = refusal(finding("empty_response"))


class Watched:
    """`Metrics` over a `Core`, which this presents as an engine and its writer."""

    failures = waiting = 0

    def __init__(self, core):
        self.core, self.writer = core, self
        self.broker_errors, self.notify_errors = {}, {}
        self.metrics = Metrics(self)

    @property
    def ledger(self):
        return self.core.ledger

    def clock(self):
        return self.core.now

    def run(self, command, *args, **kwargs):
        def counted(tx):
            command(tx, *args, **kwargs)
            tx.end_entry()
            self.metrics.count_commit(tx)

        self.core.run(counted)

    def read(self, name):
        """By label values, in the order of the labels' names."""
        return {
            tuple(value for _, value in sorted(sample.labels.items())): sample.value
            for family in text_string_to_metric_families(asyncio.run(self.metrics.scrape()).decode())
            for sample in family.samples
            if sample.name == f"ordergate_{name}"
        }


def test_the_contract_rejects_exactly_the_known_pairs():
    words = [{"action": word} for word in (*WORDS, "short", "dance")] + [{}]
    faults = [{}, {"pct": -1}, {"pct": "x"}, {"quantity": -1}, {"pct": 1, "notional": 1}, {"pct": 1, "limit_price": 0}]
    faults += [
        {"pct": 1, **more} for more in ({}, {"colour": "red"}, {"margin_mode": "cross"}, {"PCT": 2}, {"target_pct": 1})
    ]
    faults += [{key: 0.15, "reason": "15% of it"} for key in ("pct", "target_pct")]
    faults += [{"target_pct": it} for it in (0, 5, 101)] + [{"target_pct": 5, "limit_price": 0}]
    faults += [{"stop_loss": 5}, {"stop_loss": -1}, {"trailing_stop": 5}]
    faults += [{"pct": 1, "leverage": it} for it in (2, -1, "high")] + [{"pct": 1, "strike": 5}]
    tickers = [SPY, {"ticker": "S P Y!"}, {}]
    actions = [word | fault | ticker for word, fault, ticker in product(words, faults, tickers)]
    rules = Core().ledger.policy.contract_rules(supports=ALL_KINDS)
    siblings = 7, buy("SPY", pct=2), SPY | {"action": "set_exits", "stop_loss": 6}, SPY | {"action": "cancel", "pct": 1}
    siblings += (short("SPY", pct=2), SPY | {"action": "cover", "pct": 2})
    responses = [batch(action, action, sibling) for action in actions for sibling in siblings]
    plain = Core().ledger.policy.contract_rules(supports=ALL_KINDS - {"shorts"})
    verdicts = [it for response in responses for it in check(response, rules).verdicts]
    verdicts += [it for action in actions for it in check(batch(action), plain).verdicts]
    assert {(it.action or "unknown", it.code) for it in verdicts if it.code} == set(known.rejections(None))
    assert {(it.action or "unknown", it.status) for it in verdicts} == set(known.verdicts(CHECK_ACCOUNT))


def test_no_case_makes_a_series_that_had_not_started():
    watched = Watched(core := Core())
    names = "actions_total", "rejections_total", "refusals_total", "decisions_total", "order_reports_total"
    before = [watched.read(name) for name in names]
    assert {count for series in before for count in series.values()} == {0}
    for line, atomic in product((DATA / "cases.jsonl").read_text().splitlines(), (False, True)):
        response = json.loads(line).get("input", "").encode(errors="replace")
        decide(tx := Transaction(core.ledger, core.now), Submission("paper", response, atomic=atomic))
        watched.metrics.count_commit(tx)
    for name, started in zip(names, before, strict=True):
        assert (after := watched.read(name)).keys() == started.keys()
        assert sum(after.values()) > 0


def test_no_newer_kind_of_action_makes_a_series_that_had_not_started():
    core, seen = limited("tighten_only = true"), set()
    terms = [{}, {"pct": 5}, {"stop_loss": 150}, {"stop_loss": 100}, {"stop_loss": 9999}, {"order_id": "a1"}]
    terms += [{"target_pct": it} for it in (0, "0.0001", 90, 100)]
    for state in ("active", "reducing", "halted"):
        put(core, state)
        for word, ticker, term in product(reversed(WORDS), ("GLD", "SPY", "SAN", "ZZZ"), terms):
            (it,) = core.submit({"ticker": ticker, "action": word, **term})["verdicts"]
            seen.add((it.get("action", "unknown"), it["status"], it.get("code")))
    started = set(known.rejections(core.ledger.policy.account_limits["paper"], shorts=False))
    assert {(word, code) for word, status, code in seen if status == "rejected"} <= started
    assert {(word, status) for word, status, _ in seen} <= set(known.verdicts("paper"))
    assert {"tighten_only", "nothing_to_cancel", "target_conflict", "reduce_only"} <= {code for *_, code in seen}


@pytest.mark.parametrize("name", [name for name in TIGHT if name != "review_above_notional"])
def test_a_limit_adds_series_for_the_sides_that_it_stops(name):
    core, code = with_a_past([name]), "stale_quote" if name == "max_quote_age" else name
    limits = core.ledger.policy.account_limits["paper"]
    started = {action for action, it in known.rejections(limits, shorts=False) if it == code}
    sides = {side for side, names in (("buy", ON_BUYS), ("sell", ON_SELLS)) if name in names}
    assert started == {*sides, "rebalance", *(["set_exits"] if code == "stale_quote" else [])}
    assert verdict(core, BUY if "buy" in started else SELL)["code"] == code
    assert code not in dict(map(reversed, known.rejections(Core().ledger.policy.account_limits["paper"])))


def test_a_limit_in_shadow_mode_starts_only_its_shadow_series():
    watched = Watched(limited('max_drawdown_pct = 5\nmax_orders_per_day = 0\nshadow = ["max_drawdown_pct"]'))
    assert watched.read("shadow_breaches_total") == {("paper", "max_drawdown_pct"): 0}
    assert watched.read("breaker_trips_total") == {}
    assert ("paper", "buy", "max_drawdown_pct") not in watched.read("rejections_total")
    assert ("paper", "buy", "max_orders_per_day") in watched.read("rejections_total")


@pytest.mark.parametrize("chosen", ["bot", "model", "prompt"])
def test_a_flood_of_names_stops_growing_and_loses_no_count(chosen):
    watched, sizes = Watched(Core()), []
    for numbers in (range(1000), range(1000, 100_000)):
        for number in numbers:
            watched.metrics.count("paper", REFUSED, Labels(**{chosen: f"name{number}"}))
        sizes.append(len(series := watched.read("caller_verdicts_total")))
    assert sizes[0] == sizes[1] <= 4 * (MOST_CALLERS + 2)
    assert sum(series.values()) == 100_000
    bot, kept = ("_other", MOST_CALLERS) if chosen == "bot" else ("_none", MOST_FOR_ONE_BOT)
    assert series["paper", bot, "_other", "_other", "refused"] == 100_000 - kept


def test_one_bots_flood_leaves_room_for_another():
    watched, odd = Watched(Core()), 'a"} 1 \\n é'
    for number in range(2 * MOST_CALLERS):
        watched.metrics.count("paper", REFUSED, Labels("noisy", "small", str(number)))
    watched.metrics.count("paper", REFUSED, Labels("calm", odd))
    assert watched.read("caller_verdicts_total")["paper", "calm", odd, "_none", "refused"] == 1


def test_a_request_falls_in_the_buckets_that_hold_it():
    watched = Watched(Core())
    for status, seconds in ((200, 0.001), (200, 0.002), (422, 60)):
        watched.metrics.observe_request("/v1/check", status, seconds)
    buckets = watched.read("request_duration_seconds_bucket")
    assert [buckets[le, "/v1/check"] for le in ("0.0005", "0.001", "0.0025", "10.0", "+Inf")] == [0, 1, 2, 2, 3]
    assert watched.read("request_duration_seconds_sum") == {("/v1/check",): pytest.approx(60.003)}
    counts = {"200": 2, "422": 1, "500": 0, "503": 0}
    assert watched.read("requests_total") == {("/v1/check", status): count for status, count in counts.items()}


def test_a_commit_is_timed_from_the_start_of_its_batch_and_never_below_zero():
    watched = Watched(core := Core())
    for seconds in (0.25, -60):
        watched.metrics.count_commit(Transaction(core.ledger, core.now - timedelta(seconds=seconds)))
    assert watched.read("commit_duration_seconds_count") == {(): 2}
    assert watched.read("commit_duration_seconds_sum") == {(): 0.25}


def test_orders_and_questions_are_gauged():
    watched = Watched(core := Core())
    assert watched.read("working_orders")["paper", "unknown"] == 0
    core.submit(buy("SPY", quantity=1, limit_price=1), buy("SAN", pct=1), sell("GLD", pct=1))
    (resting,) = core.ledger.accounts["paper"].orders.values()
    lost = replace(resting.order, id="lost")
    core.run(Transaction.emit, OrderPlaced("paper", lost, resting.decision_id))
    for status in ("sent", "unknown"):
        core.run(Transaction.emit, OrderReported("paper", lost.id, Report(status)))
    working = {status: count for (_, status), count in watched.read("working_orders").items()}
    assert working == {"new": 0, "sent": 0, "unknown": 1, "open": 1, "partially_filled": 0}
    assert watched.read("open_questions") == {("paper",): 1}
    core.wait(minutes=16)
    assert watched.read("open_questions") == {("paper",): 0}


def test_equity_is_absent_while_a_position_has_no_quote():
    watched = Watched(core := Core(policy(more='[accounts.b]\npositions.IWM = { quantity = "2", avg_price = "1" }')))
    assert watched.read("equity") == {("paper", "USD"): 150_000}
    core.quote("IWM", "10", "11")
    assert watched.read("equity")["b", "USD"] == 21


def test_quotes_go_stale_by_each_accounts_own_limit():
    watched = Watched(core := limited('max_quote_age = "60s"', more="[accounts.lax]"))
    assert watched.read("stale_quotes") == {("paper",): 1, ("lax",): 0}, "IWM has never had a quote"
    core.quote("IWM", "10")
    core.wait(seconds=60)
    assert watched.read("stale_quotes")["paper",] == 0
    core.wait(seconds=1)
    assert watched.read("stale_quotes") == {("paper",): 1, ("lax",): 0}
    assert watched.read("quote_age_seconds") == {("IWM",): 61}


def test_an_unlisted_ticker_counts_only_when_held_and_never_gets_a_series():
    watched = Watched(core := Core('unlisted_step = "1"\n[accounts.paper]\ncash = "9"\nlimits.max_quote_age = "1s"'))
    core.quote("HELD", "1")
    core.quote("SEEN", "1")
    core.submit(buy("HELD", quantity=1))
    core.wait(seconds=2)
    assert (watched.read("stale_quotes"), watched.read("quote_age_seconds")) == ({("paper",): 1}, {})


def test_a_closed_market_is_not_stale():
    watched = Watched(core := limited('max_quote_age = "60s"\ntrading_hours = "XHKG"'))
    assert watched.read("stale_quotes") == {("paper",): 0}
    core.wait(hours=11)
    assert watched.read("stale_quotes") == {("paper",): 1}


def test_a_breaker_shows_until_it_is_lifted():
    watched, series = Watched(core := limited("max_drawdown_pct = 5")), ("paper", "max_drawdown_pct")
    assert watched.read("breaker_tripped") == {series: 0}
    core.quote("GLD", "100")
    core.configure(policy())
    assert watched.read("breaker_tripped") == {series: 1}
    put(core, "active")
    assert watched.read("breaker_tripped") == {}


@pytest.mark.parametrize("opened", [margin, perpetual])
def test_no_action_on_margin_makes_a_series_that_had_not_started(opened):
    watched = Watched(opened("max_leverage = 100"))
    before = watched.read("rejections_total")
    terms = [{"quantity": 1, "leverage": it} for it in (0, 2, 3, 99, 101)] + [
        {"quantity": 10**6},
        {"pct": 0},
        {"pct": 50},
    ]
    for word, ticker, term in product(("cover", "short", "buy", "sell", "close"), ("SPY", "GME"), terms):
        watched.run(decide, Submission("paper", batch({"ticker": ticker, "action": word, **term})))
    assert (after := watched.read("rejections_total")).keys() == before.keys()
    assert {"opposite_position", "not_shortable", "no_position"} <= {code for (*_, code), it in after.items() if it}


def test_a_perpetual_is_gauged_until_it_is_liquidated():
    watched = Watched(core := perpetual())
    assert (watched.read("liquidations_total"), watched.read("liquidation_distance_ratio")) == ({("paper",): 0}, {})
    core.submit(short("BTC", quantity=1, leverage=10), buy("ETH", quantity=5, leverage=2))
    figures = [watched.read(name)["paper",] for name in ("gross_exposure", "posted_margin", "maintenance_margin")]
    assert figures == [120_000, 20_000, 1650]
    # At 108,642 the loss of 8,642 leaves 1,358 of the margin, which is 1.25% of the position.
    assert watched.read("liquidation_distance_ratio") == {("paper",): pytest.approx(0.08642, abs=1e-5)}
    watched.run(take_quotes, {"BTC": Quote(Decimal(109_000), Decimal(109_000))}, confirm=True)
    assert watched.read("liquidations_total") == {("paper",): 1}


def test_a_margin_call_starts_at_zero_and_a_cash_account_has_no_margin_series():
    assert Watched(margin()).read("breaker_tripped") == {("paper", "maintenance_margin"): 0}
    assert Watched(Core()).read("gross_exposure") == {}
