"""The production engine, store and runner on a clock that the test sets."""

import asyncio
import json
from datetime import datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from contracts.controls import Target
from contracts.market import Quote
from contracts.problems import Problem
from gateway.backtest.strategy_run import backtest_strategy
from gateway.config import parse_config
from gateway.core.breakers import set_state
from gateway.core.decide import Submission
from gateway.core.live_bars import followers
from gateway.core.policy import adopt_policy
from gateway.core.quotes import take_quotes
from gateway.core.records import Labels
from gateway.core.strategies import MOST_STRATEGIES, add_strategy, find_strategy, stop
from gateway.core.views.strategies import strategy_view
from gateway.runtime.bars import take_bars
from gateway.runtime.engine import Engine
from gateway.runtime.strategies import _sweep, offer, quote_from_bars, start_strategy
from gateway.storage import Store, StoreError
from gateway.storage.bars import all_series
from gateway.strategies.bars import Bars
from tests.harness import MONDAY, Core, batch, buy, sell
from tests.runtime.node import Memory, new_disk
from tests.runtime.rereading import replayed, verified
from tests.strategies.rules import FIVE, RULES, bars_of, config, random_bars, rule, when


class Live:
    def __init__(self, text=None):
        self.policy, self.disk, self.now, self.dies_at = parse_config(text or config()).policy, new_disk(), MONDAY, None

    async def __aenter__(self):
        store = Store(Memory(self.disk, self._step))
        self.engine = Engine(store, await store.load(), lambda: self.now)
        await self.run(adopt_policy, self.policy, "test", from_file=True)
        return self

    async def __aexit__(self, *_):
        await self.engine.stop()

    def _step(self, crash, _fault):
        if self.dies_at and self.dies_at[0] == crash:
            self.dies_at = crash, self.dies_at[1] - 1
            if self.dies_at[1] <= 0:
                raise StoreError("the process is dead")

    def run(self, command, *args, **kwargs):
        return self.engine.run(lambda tx: command(tx, *args, **kwargs))

    async def start(self, it):
        self.id = (await self.run(add_strategy, "paper", it, "ada")).id
        await start_strategy(self.engine, self.id, "ada")

    async def put(self, *bars, timeframe="5m"):
        await offer(self.engine, (await take_bars(self.engine, "RELIANCE", timeframe, Bars.of(bars))).series)

    async def feed(self, bars):
        for it in bars:
            self.now = it.time + FIVE
            await self.put(it)

    async def quote(self, price):
        await self.run(take_quotes, {"RELIANCE": Quote(Decimal(price), Decimal(price))}, confirm=True)

    async def trade(self, action):
        await self.engine.decide(Submission("paper", batch(action), Labels("other")))

    def told(self):
        replies = (json.loads(it) for (it,) in self.disk.execute("SELECT reply FROM decisions WHERE bot != 'other'"))
        found = (it["verdicts"][0] if it["verdicts"] else it for it in replies)
        return [it.get("code") or f"{it['action']} {it['order']['quantity']} at {it['order']['price']}" for it in found]

    @property
    def account(self):
        return self.engine.ledger.accounts["paper"]


def live(text=None):
    def decorate(test):
        def run():
            async def main():
                async with Live(text) as it:
                    await test(it)

            asyncio.run(main())

        run.__name__ = test.__name__
        return run

    return decorate


@settings(max_examples=settings().max_examples // 6)
@given(RULES, st.integers(0, 2**32), st.sampled_from(["", "max_orders_per_day = 3", "max_daily_loss_pct = 1"]))
def test_the_same_bars_give_the_same_trades_live_and_in_a_backtest(it, seed, limits):
    # A feed shows that an open past the target came before the stop, which a bar cannot.
    it = replace(it, take_profit=it.take_profit and "12%")
    bars = [replace(bar, time=MONDAY + timedelta(hours=7) + at * FIVE) for at, bar in enumerate(random_bars(seed, 48))]
    it = replace(it, window=it.window and replace(it.window, start="22:30", end="01:00"))
    text = config('kind = "margin"\nfee_bps = 2' if it.direction == "short" else "", limits)

    async def main():
        async with Live(text) as node:
            node.now = bars[0].time
            await node.start(it)
            for bar, following in zip(bars, [*bars[1:], None], strict=True):
                node.now = bar.time + FIVE
                taken = await take_bars(node.engine, "RELIANCE", "5m", Bars.of([bar]))
                await quote_from_bars(node.engine, taken.series, followers(node.engine.ledger))
                if following:
                    await node.quote(following.open)
                    await offer(node.engine, taken.series)
            assert (await replayed(node.disk))[0] == [] and await verified(node.disk)
            return node

    node, report = asyncio.run(main()), backtest_strategy(parse_config(text).policy, "paper", it, Bars.of(bars))
    closes = [each.split()[1::2] for each in node.told() if each.startswith(("sell ", "cover "))]
    assert [list(map(Decimal, each)) for each in closes] == [[each.quantity, each.exit_price] for each in report.trades]
    assert (len(node.told()), node.account.portfolio.fees) == (report.decisions, report.fees)


@live()
async def test_history_warms_up_and_only_a_later_bar_fires(node):
    bars = bars_of(101, 102, 103, 104)
    node.now = bars[2].time
    await node.put(*bars[:2])
    await node.start(rule())
    await _sweep(node.engine, {})
    await node.put(bars[1])
    assert node.told() == []
    await node.feed(bars[2:])
    assert node.told() == ["buy 10 at 103"]


@live()
async def test_history_that_comes_after_the_activation_fires_nothing(node):
    node.now += 3 * FIVE + timedelta(seconds=1)
    bars = bars_of(101, 102, 103)
    await node.start(rule(name="early"))
    await node.put(bars[0])
    await node.start(rule())
    await node.put(*bars)
    await _sweep(node.engine, {})
    assert node.told() == []


@live()
async def test_neither_a_stale_bar_nor_an_unfinished_one_fires(node):
    await node.start(rule())
    bars = bars_of(101, 102, 103, 104)
    node.now += 2 * FIVE
    await node.put(bars[0])
    node.now += timedelta(minutes=1)
    with pytest.raises(Problem, match="none of the bars has closed"):
        await node.put(*bars[2:])
    assert (node.told(), node.engine.ledger.quotes) == ([], {})


@pytest.mark.parametrize("crash", ["crash before commit", "crash after commit"])
@pytest.mark.parametrize("commit", [1, 2, 3])
def test_a_signal_fires_once_whichever_commit_the_process_dies_at(crash, commit):
    async def main():
        async with Live() as node:
            await node.start(rule())
            node.dies_at = crash, commit
            with pytest.raises((Problem, StoreError)):
                await node.feed(bars_of(101))
        node.dies_at = None
        async with node:
            await _sweep(node.engine, {})
            assert len(node.told()) == len(await all_series(node.engine.store.database))
            await node.feed(bars_of(101))
            await _sweep(node.engine, {})
            assert node.told() == ["buy 10 at 101"]

    asyncio.run(main())


@live(config(instrument='calendar = "XNYS"'))
async def test_the_last_bars_signal_waits_for_the_open_and_a_gap_does_not_re_enter(node):
    close = MONDAY.replace(hour=21)
    node.now = close - FIVE
    await node.start(rule(stop_loss="5%"))
    await node.feed(bars_of(101, start=close - FIVE))
    node.now += timedelta(hours=17.5)
    done = await _sweep(node.engine, {})
    assert node.told() == []
    await node.quote(110)
    await _sweep(node.engine, done)
    await node.feed(bars_of(110, start=close + timedelta(days=1) - FIVE))
    node.now += timedelta(hours=17.5)
    await node.quote(102)
    await _sweep(node.engine, {})
    assert node.told() == ["buy 10 at 110", "sell 10 at 102"]


@live()
async def test_it_closes_only_its_own_shares_and_takes_its_stop_with_them(node):
    await node.quote(100)
    await node.trade(buy("RELIANCE", quantity=7, stop_loss=60))
    await node.trade(buy("RELIANCE", quantity=50))
    await node.start(rule(stop_loss="10%"))
    await node.feed(bars_of(101, 95, 95, 80))
    assert node.told() == ["buy 10 at 101", "sell 10 at 95"]
    assert [(it.bot, it.quantity) for it in node.account.exits.values()] == [("other", 7)]
    await node.trade(buy("RELIANCE", quantity=1))
    changes, what_if = await replayed(node.disk, node.policy)
    assert (changes, what_if.notes) == ([], [])


@live()
async def test_shares_that_another_sold_are_its_own_no_longer(node):
    await node.start(rule())
    await node.feed(bars_of(101))
    await node.trade(sell("RELIANCE", pct=100))
    await node.trade(buy("RELIANCE", quantity=50))
    await node.feed(bars_of(101, 95)[1:])
    assert (node.told(), node.account.portfolio.quantity("RELIANCE")) == (["buy 10 at 101"], 50)


@live(config(limits='review_above_notional = "500"'))
async def test_it_meets_halts_and_waits_for_a_review(node):
    await node.start(rule())
    await node.run(set_state, Target("bot", "plain"), "halted", "ada", "a drill")
    bars = bars_of(101, 101, 101)
    await node.feed(bars[:1])
    await node.run(set_state, Target("bot", "plain"), "active", "ada", "over")
    await node.feed(bars[1:])
    assert (node.told()[0], len(node.told()), len(node.account.questions)) == ("halted", 2, 1)


@live(config('dialect = "odd"') + '[dialects.odd]\nfields = { quantity = "pct" }\nwords = { sell = "hold" }')
async def test_the_accounts_dialect_gives_its_words_no_other_meaning(node):
    await node.start(rule())
    await node.feed(bars_of(101, 95))
    assert (node.told(), (await replayed(node.disk))[0]) == (["buy 10 at 101", "sell 10 at 95"], [])


@live('unlisted_step = "1"\n' + config())
async def test_a_new_version_takes_over_the_position_and_the_days_count(node):
    await node.start(rule(max_trades_per_day=1))
    first, bars = node.id, bars_of(101, 99, 101)
    await node.feed(bars[:1])
    with pytest.raises(Problem, match="still holds 10 RELIANCE"):
        await node.start(rule(ticker="TCS"))
    await node.start(rule(max_trades_per_day=1, exit=when("close", "<", 100)))
    await node.feed(bars[1:])
    assert (node.told(), find_strategy(node.engine.ledger, first).state) == (
        ["buy 10 at 101", "sell 10 at 99"],
        "stopped",
    )


@live()
async def test_a_stopped_strategy_gives_no_signal_and_its_stop_stays(node):
    await node.start(rule(stop_loss="10%"))
    bars = bars_of(101, 95, (95, 95, 80, 101), 101)
    await node.feed(bars[:1])
    await node.run(stop, node.id, "ada")
    await node.feed(bars[1:])
    assert node.told() == ["buy 10 at 101", "sell 10 at 90.9"]


@live()
async def test_a_stop_is_found_in_any_of_several_new_bars(node):
    await node.start(rule(stop_loss="2%"))
    bars = bars_of(101, (101, 101, 90, 100), 100)
    await node.feed(bars[:1])
    node.now = bars[2].time + FIVE
    await node.put(*bars[1:])
    assert node.told() == ["buy 10 at 101", "sell 10 at 98.98"]


@live()
async def test_a_longer_bar_that_comes_first_hides_no_stop(node):
    await node.start(rule(name="hourly", timeframe="1h"))
    await node.start(rule(stop_loss="2%"))
    bars = bars_of(*[101] * 11, (101, 101, 90, 100))
    await node.feed(bars[:-1])
    node.now += FIVE
    await node.put(*bars_of((101, 101, 90, 100)), timeframe="1h")
    await node.feed(bars[-1:])
    assert node.told() == ["buy 10 at 101", "sell 10 at 98.98"]


@live(config(instrument='price = "120"'))
async def test_history_fires_no_other_bots_stop(node):
    await node.trade(buy("RELIANCE", quantity=10, stop_loss="5%"))
    await node.start(rule(timeframe="1w"))
    week = timedelta(weeks=1)
    await node.put(*bars_of(100, (100, 121, 100, 120), start=MONDAY - 2 * week, step=week), timeframe="1w")
    assert node.account.portfolio.quantity("RELIANCE") == 10


NEW_YORK = config('timezone = "America/New_York"', 'trading_hours = "XNYS"')
THURSDAY, DAY, HOUR = datetime.fromisoformat("2026-03-12T00:00-04:00"), timedelta(days=1), timedelta(hours=1)


@live(NEW_YORK)
async def test_daily_bars_that_come_while_the_market_is_shut_trade_at_its_open(node):
    node.now = THURSDAY
    await node.start(rule(timeframe="1d", stop_loss="2%"))
    thursday, friday = bars_of(101, (101, 101, 90, 100), start=THURSDAY, step=DAY)
    for bar, sent, opened in (thursday, 17 * HOUR, DAY), (friday, 4 * DAY + 8 * HOUR, 4 * DAY):
        node.now, before = THURSDAY + sent, node.told()
        await node.put(bar, timeframe="1d")
        done = await _sweep(node.engine, {})
        assert node.told() == before
        node.now = THURSDAY + opened + 9.6 * HOUR
        await _sweep(node.engine, done)
    assert node.told() == ["buy 10 at 101", "sell 10 at 98.98"]


@live(NEW_YORK)
async def test_a_day_that_closed_before_the_activation_is_history(node):
    node.now = THURSDAY + 18 * HOUR
    await node.start(rule(timeframe="1d"))
    await node.put(*bars_of(101, 102, start=THURSDAY - DAY, step=DAY), timeframe="1d")
    node.now = THURSDAY + DAY + 9.6 * HOUR
    await _sweep(node.engine, {})
    assert node.told() == []


@live()
async def test_another_bots_close_leaves_it_its_stop(node):
    await node.start(rule(stop_loss="10%"))
    await node.feed(bars_of(101))
    await node.trade(buy("RELIANCE", quantity=50, stop_loss="20%"))
    await node.trade(sell("RELIANCE", quantity=53))
    assert [(it.bot, it.quantity) for it in node.account.exits.values()] == [("plain", 7)]


@live(config(limits='min_hold = "10m"'))
async def test_an_exit_that_was_rejected_is_tried_until_it_is_flat(node):
    it, bars = rule(exit=when("close", "crosses_below", 96)), bars_of(101, 95, 90, 101, 100, 99, 98)
    await node.start(it)
    await node.feed(bars)
    assert node.told() == ["buy 10 at 101", "min_hold", "sell 10 at 90", "buy 10 at 101"]
    report = backtest_strategy(node.policy, "paper", it, Bars.of(bars))
    assert (len(report.trades), report.rejections, report.open_positions) == (1, {"min_hold": 1}, {"RELIANCE": 10})


@live(config(limits='review_above_notional = "500"'))
async def test_stopping_it_withdraws_the_entry_that_waits_for_review(node):
    await node.start(rule())
    await node.feed(bars_of(101))
    await node.run(stop, node.id, "ada")
    assert (node.told(), node.account.questions) == (["review_above_notional"], {})


@live()
async def test_one_with_no_name_does_not_take_the_place_of_another(node):
    await node.start(rule(name=None))
    first = node.id
    with pytest.raises(Problem, match="name this one to run both"):
        await node.start(rule(name=None, stop_loss="1%"))
    assert first in strategy_view(node.engine.ledger, find_strategy(node.engine.ledger, node.id), None).warnings[0]
    await start_strategy(node.engine, node.id, "ada", seen_active=first)
    assert find_strategy(node.engine.ledger, first).state == "stopped"


def test_a_retry_adds_nothing_and_the_oldest_idle_one_makes_room():
    core = Core(config())
    ids = [core.run(add_strategy, "paper", rule(name=f"s{at}"), "ada").id for at in (0, *range(MOST_STRATEGIES + 1))]
    assert ids[0] == ids[1] and list(core.ledger.accounts["paper"].strategies) == ids[2:]
