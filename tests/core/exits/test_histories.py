"""Random histories with exits, and what-ifs on them."""

from collections import Counter
from contextlib import suppress

from contracts.problems import Problem
from gateway.core.exits import remove_exit
from tests.core.exits.books import protect
from tests.harness import Core, buy
from tests.history.cores import replayed
from tests.history.test_replay_histories import Day, assert_unchanged
from tests.risk.limits.shorthand import limited, policy, put


class ProtectedDay(Day):
    def submit(self, account):
        if self.random.random() < 0.45:
            return super().submit(account)
        pick = self.random.choice
        price = self.prices[ticker := pick(["SPY", "SPY", "AAPL", "TLT"])]
        fields = {"stop_loss": pick(["3%", f"{price * 0.95:.2f}", None]), "take_profit": pick(["4%", None])}
        fields["trailing_stop"] = pick([None, None, "3%"])
        actions = [buy(ticker, quantity=pick([3, 10]), limit_price=pick([None, None, f"{price * 0.98:.2f}"]), **fields)]
        if self.random.random() < 0.4:
            actions.append({"ticker": ticker, "action": "sell", "pct": 100, "limit_price": f"{price * 1.055:.2f}"})
        for action in actions:
            self.core.submit(action, account=account, bot=pick(["a", "b", None]))
        return None

    def halt(self, account):
        put(self.core, "halted", name=account)

    def babble(self, account):
        with suppress(Problem):
            self.core.run(remove_exit, account, next(iter(self.core.ledger.accounts[account].exits), ""), "ada")


def assert_covered(account):
    covered = Counter()
    for it in account.exits.values():
        assert it.quantity > 0
        covered[it.ticker] += it.quantity
    for ticker in covered.keys() | account.portfolio.positions.keys():
        assert covered[ticker] <= account.portfolio.quantity(ticker)
        assert account.portfolio.free_quantity(ticker) >= 0


def test_exits_never_cover_or_sell_more_than_there_is_and_always_replay():
    seen = Counter()
    for seed in range(25):
        core = (day := ProtectedDay(seed)).core
        for _ in range(180):
            for account in day.live(1).core.ledger.accounts.values():
                assert_covered(account)
        orders = {it.order.id: it.order for record in core.records for it in record.decision.verdicts if it.order}
        fired = [(it.context.exit_id, it.decision.verdicts[0].order) for it in core.records if it.context.exit_id]
        assert len(dict(fired)) == len(fired), seed
        moved = {it.id for record in core.records for verdict in record.decision.verdicts for it in verdict.exits}
        assert all(id in moved or order.quantity <= orders[id].quantity for id, order in fired), seed
        for same in (None, core.ledger.policy):
            assert assert_unchanged(core, same).decisions == len(core.records), seed
        assert replayed(core, Day(seed + 1000).core.ledger.policy)[1].decisions == len(core.records)
        words = b"ExitHeld", b"ExitRemoved", b'"trigger":"stop_loss', b'"trigger":"take_profit', b"was reached"
        seen.update(word for word in words for link in core.links if word in link.body)
    assert len(seen) == 5 and min(seen.values()) > 3, seen


def difference(summary):
    return summary.accounts[0].equity_after - summary.accounts[0].equity_before


def fall(core):
    """SPY is seen at 440 and ends at 400."""
    core.quote("SPY", 440)
    core.submit(buy("SPY", quantity="0.0001"))
    core.quote("SPY", 400)


def test_an_exit_that_only_the_what_if_has_fires_by_itself():
    (core := limited("max_order_notional = 100")).submit(buy("SPY", quantity=10, stop_loss=450))
    fall(core)
    changes, summary = replayed(core, policy())
    assert ([it.after.status for it in changes], difference(summary)) == (["admitted"], -600)
    assert summary.notes == ["paper: protective exits that sold where no real one did: 1"]


def test_a_real_exit_sells_nothing_where_its_buy_was_not_made():
    protect(core := Core(), "GLD", stop_loss=150)
    core.submit({"ticker": "GLD", "action": "sell", "pct": 100, "limit_price": 210})
    core.quote("GLD", 140)
    core.quote("GLD", 220)
    core.submit({"ticker": "GLD", "action": "sell", "quantity": 1})
    changes, _ = replayed(core, policy("max_order_notional = 100"))
    # There the stop cancelled nothing, so the resting sell took every share.
    outcomes = [it.after.code or it.after.status for it in changes]
    assert outcomes == ["max_order_notional", "admitted", "absent", "no_position"]


def test_exits_at_other_levels_sell_once_with_the_real_ones():
    core = Core()
    for _ in range(2):
        protect(core, stop_loss="10%")
    fall(core)
    changes, summary = replayed(core, policy(account="slippage_bps = 10"))
    assert (changes, summary.notes, round(difference(summary), 2) * 10) == ([], [], -188)


def test_an_exit_that_the_real_policy_held_fires_under_one_that_does_not():
    protect(core := limited(), stop_loss=450)
    core.configure(policy('restricted = ["SPY"]'))
    fall(core)
    assert round(difference(replayed(core, policy())[1])) == 400


def test_a_halt_holds_the_what_ifs_exits_too():
    (core := limited("max_order_notional = 100")).submit(buy("SPY", quantity=10, stop_loss=450))
    core.submit(buy("SPY", quantity=10, stop_loss=450), bot="a")
    put(core, "halted", "bot", "a")
    fall(core)
    assert difference(replayed(core, policy())[1]) == -600 - 1000
