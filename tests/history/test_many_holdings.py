"""An account with many holdings records their totals, and still replays."""

from collections import Counter
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import pytest

from contracts.market import Quote
from gateway.core.corporate_actions import announce
from gateway.core.quotes import take_quotes
from gateway.risk import measures
from gateway.risk.holdings import holdings_of
from portfolio import Position
from tests.corporate.actions import action
from tests.harness import Core, buy, outcomes, sell
from tests.history.cores import replayed
from tests.history.test_replay_histories import Day, LeveragedDay, assert_unchanged

MANY = [f"T{number}" for number in range(60)]


def holding(tickers, *accounts, price="price = 10"):
    listed = "".join(f"[instruments.{it}]\nstep = 1\n{price}\n" for it in tickers)
    held = (f"[accounts.{name}.positions.{it}]\nquantity = 20\navg_price = 9\n" for name in accounts for it in tickers)
    return f"\n{listed}{''.join(held)}"


def desk(limits, tickers=MANY):
    account = f"[instruments.SPY]\nstep = 1\nprice = 100\n[accounts.paper]\ncash = 8000\n[limits]\n{limits}"
    return account + holding(tickers, "paper", price="")


def quote_all(core, price, tickers=MANY):
    core.run(take_quotes, dict.fromkeys(tickers, Quote(Decimal(price), Decimal(price))))


def test_a_record_is_no_larger_with_more_holdings():
    sizes = []
    for tickers in MANY[:10], MANY, [f"T{number}" for number in range(600)]:
        quote_all(core := Core(desk("max_position_pct = 50", tickers)), 10, tickers)
        assert outcomes(core.submit(buy("SPY", quantity=1))) == ["admitted"]
        sizes.append(len(core.records[-1].context_json))
    assert sizes[2] <= sizes[1] + 2 < sizes[0]
    assert core.records[-1].context.totals["paper"].worth == 600 * 20 * 10


def test_a_missing_or_stale_quote_among_them_blocks_and_replays():
    core = Core(desk('max_position_pct = 50\nmax_quote_age = "1m"'))
    quote_all(core, 10, MANY[:40] + MANY[42:])
    assert "T40" in core.submit(buy("SPY", quantity=1))["verdicts"][0]["reason"]
    quote_all(core, 10)
    core.now += timedelta(seconds=61)
    quote_all(core, 11, MANY[:50] + MANY[51:])
    assert "T50" in core.submit(buy("SPY", quantity=1))["verdicts"][0]["reason"]
    quote_all(core, 11, ["T50"])
    core.submit(buy("SPY", quantity=1))
    assert [it.decision.verdicts[0].code for it in core.records] == ["no_quote", "stale_quote", None]
    assert [list(it.context.quotes) for it in core.records] == [[], ["T50"], []]
    for policy in None, core.ledger.policy:
        assert_unchanged(core, policy)


def test_a_decision_looks_at_no_other_holding_while_a_feed_keeps_them_fresh(monkeypatch):
    core = Core(desk('max_position_pct = 50\nmax_daily_loss_pct = 50\nmax_quote_age = "1m"'))
    for _ in range(5):
        core.now += timedelta(seconds=50)
        quote_all(core, 10)
    assert outcomes(core.submit(buy("SPY", quantity=1))) == ["admitted"]
    valued, value = set(), Position.value
    monkeypatch.setattr(Position, "value", lambda it, quote: valued.add(it.cost) or value(it, quote))
    for name in "staleness", "with_exact_times":
        monkeypatch.setattr(measures, name, None)
    assert outcomes(core.submit(buy("SPY", quantity=1))) == ["admitted"]
    assert valued == {100, 200}


def test_a_what_if_sees_the_loss_in_the_totals():
    core = Core(desk("max_position_pct = 50"))
    for price in 10, 9.5, 8:  # Equity is 20,000, then 3% and 12% less.
        quote_all(core, price)
        core.submit(buy("SPY", quantity=1))
    changes, _ = replayed(core, desk("max_position_pct = 50\nmax_drawdown_pct = 10"))
    assert [(it.decision_id, it.after.code) for it in changes] == [(core.records[2].context.id, "max_drawdown_pct")]


def test_a_what_if_sees_a_loss_that_a_close_took():
    core = Core(desk("max_position_pct = 90"))
    quote_all(core, 10)
    core.submit(buy("T0", quantity=700))
    quote_all(core, 7, ["T0"])
    core.submit(sell("T0", pct=100))
    quote_all(core, 14, MANY[1:])
    core.submit(buy("SPY", quantity=1))
    changes, summary = replayed(core, desk("max_position_pct = 90\nmax_drawdown_pct = 10"))
    assert [it.after.code for it in changes] == ["reduce_only"]
    assert any("recorded totals" in it for it in summary.notes)


def test_a_what_if_holds_them_to_its_own_maintenance_rates():
    def on_margin(rate):
        account = '[instruments.SPY]\nstep = 1\nprice = 100\n[accounts.paper]\nkind = "margin"\n'
        return f"{account}[limits]\nmax_leverage = 4" + holding(MANY, "paper", price=f"maintenance_margin_pct = {rate}")

    quote_all(core := Core(on_margin(25)), 10)
    assert outcomes(core.submit(buy("SPY", quantity=200))) == ["admitted"]
    # SPY takes 5,000 of an equity of 12,000, which leaves 58.3% for the rest.
    assert [[it.after.code for it in replayed(core, on_margin(rate))[0]] for rate in (58, 59)] == [
        [],
        ["insufficient_margin"],
    ]


def test_a_replay_that_ends_before_the_latest_quotes_has_the_last_totals():
    quote_all(core := Core(desk("")), 10)
    core.submit(buy("SPY", quantity=1))
    core.now += timedelta(hours=1)
    quote_all(core, 11)
    assert [replayed(core, None, until=it)[1].accounts[0].equity_before for it in (core.now, None)] == [20_000, 21_200]


def test_a_split_is_no_gain_to_a_what_if():
    core = Core(desk("max_position_pct = 50"))
    quote_all(core, 10)
    core.submit(buy("T0", quantity=500))
    core.submit(buy("T0", quantity=1))
    core.wait(seconds=1)
    core.run(announce, action("one", type="split", ticker="T0", ratio="4"), "ada")
    core.submit(buy("SPY", quantity=1))
    assert replayed(core, desk("max_position_pct = 50\nmax_drawdown_pct = 10"))[0] == []


class Diversified:
    def config(self):
        return super().config() + holding(MANY, "paper", "other")

    def quote(self, account):
        moved = self.random.sample(MANY, self.random.choice([1, 5, 60]))
        prices = {it: Decimal(self.random.randint(800, 1100)) / 100 for it in moved}
        self.core.run(take_quotes, {it: Quote(price, price) for it, price in prices.items()})
        super().quote(account)


class DiversifiedDay(Diversified, Day):
    pass


class DiversifiedLeveragedDay(Diversified, LeveragedDay):
    pass


def worth_by_hand(ledger, name):
    books, worth, gross = ledger.accounts[name].portfolio, 0, 0
    for ticker, it in books.positions.items():
        quote = ledger.quotes.get(ticker) or ledger.policy.fixed_quotes.get(ticker)
        value = Fraction(it.quantity) * Fraction(quote.mid) if quote else Fraction(it.cost)
        worth += max(0, Fraction(it.margin) + value - Fraction(it.cost)) if books.kind == "perpetual" else value
        gross += abs(value)
    return worth, gross


@pytest.mark.parametrize("kind", [DiversifiedDay, DiversifiedLeveragedDay])
def test_random_histories_keep_the_totals_right_and_replay_unchanged(kind):
    seen = Counter()
    for seed in range(6):
        core = (day := kind(seed)).core
        for _ in range(100):
            before = core.ledger
            day.live(1)
            # The earlier ledger too, as a reader may still have it.
            for ledger, name in [(core.ledger, "paper"), (core.ledger, "other"), (before, "paper")]:
                books = ledger.accounts[name].portfolio
                it = holdings_of(ledger, name, books, True)
                assert (it.worth, it.gross) == worth_by_hand(ledger, name), seed
                shorts = sum(held.cost for held in books.positions.values() if held.quantity < 0)
                collateral = -2 * shorts if books.kind == "margin" else 0
                assert books.available_cash() == books.cash - books.reserved_cash - collateral
        for policy in None, core.ledger.policy:
            assert_unchanged(core, policy)
        replayed(core, kind(seed + 1000).core.ledger.policy)
        seen.update(len(it.context.totals) for it in core.records)
    assert seen[1] > 20, seen
