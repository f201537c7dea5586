"""A backtest on raw prices, with their splits, equals one on adjusted prices."""

import asyncio
import json
from datetime import timedelta
from decimal import Decimal
from random import Random

import pytest
from msgspec.structs import replace

import ordergate
from contracts.bars import Bar
from gateway.backtest.strategy_run import backtest_strategy
from gateway.config import parse_config
from gateway.config.convert import InvalidInput
from gateway.config.corporate_action_files import read_actions
from gateway.core.corporate_actions import announce
from gateway.strategies.bars import Bars
from tests.corporate.actions import action
from tests.harness import MONDAY, batch, buy
from tests.history.stores import ordergate as command
from tests.strategies.rules import FIVE, PLAIN, bars_of, config, rule, when
from tests.strategies.test_live import Live

DAY = timedelta(days=1)
CROSS = {"entry": when("close", "crosses_above", "sma(5)"), "exit": when("close", "<", "sma(12)")}


def walk(seed):
    random, price, bars = Random(seed), Decimal(100), []
    for at in range(150):
        open, price = price, price + Decimal(random.randint(-100, 105)) / 100
        bars.append(Bar(MONDAY + at * FIVE, open, max(open, price) + 1, min(open, price) - 1, price))
    return bars


def raw(bars, until, ratio):
    old = [Bar(it.time, *(price * ratio for price in (it.open, it.high, it.low, it.close))) for it in bars[:until]]
    return old + bars[until:]


def run(it, bars, **options):
    policy = parse_config(config('kind = "margin"', "max_drawdown_pct = 5")).policy
    return backtest_strategy(policy, "paper", it, Bars.of(bars), **options)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("ratio", [Decimal(4), Decimal("0.5")])
def test_a_strategy_on_raw_bars_equals_one_on_adjusted_bars(seed, ratio):
    bars, levels = walk(seed), [{"stop_loss": "3%", "trailing_stop": "4%"}, {"take_profit": "6%"}][seed % 2]
    terms = CROSS | levels | {"direction": "short" if seed % 4 == 3 else "long"}
    adjusted = run(rule(**terms, size={"quantity": 40}), bars)
    spanned = max(adjusted.trades, key=lambda it: it.exit_time - it.entry_time)
    at = (spanned.entry_time - MONDAY) // FIVE + seed % 3
    split = action(type="split", ticker="RELIANCE", ratio=str(ratio), effective=bars[at].time)
    for every_bar in (False, True):
        found = run(
            rule(**terms, size={"quantity": int(40 / ratio)}),
            raw(bars, at, ratio),
            actions=[split],
            every_bar=every_bar,
        )
        assert replace(found, strategy=None, equity_curve=[]) == replace(adjusted, strategy=None, equity_curve=[])
        assert [it for _, it in found.equity_curve] == pytest.approx([it for _, it in adjusted.equity_curve])


def test_a_level_in_ranges_is_in_the_shares_of_its_entry():
    bars = bars_of(*[(100, 101, 99, 100)] * 20, (100, 101, 99, 101), (101, 101, 90, 96))
    split = action(type="split", ticker="RELIANCE", ratio="4", effective=bars[-1].time)
    it = rule(entry=when("close", ">=", 404), exit=None, stop_loss="2*atr(14)")
    (trade,) = run(it, raw(bars, 21, 4), actions=[split]).trades
    assert (trade.quantity, trade.entry_price, trade.exit_price) == (40, 101, 97)


def test_the_python_backtest_takes_them():
    test = ordergate.Backtest(cash=10_000)
    test.at(MONDAY, {"SPY": 500})
    test.submit(batch(buy("SPY", quantity=10, stop_loss=450)))
    test.corporate_action(id="a", type="split", ticker="SPY", ratio=4, effective=MONDAY + DAY)
    test.at(MONDAY + DAY, {"SPY": 125})
    test.corporate_action({"id": "b", "type": "dividend", "ticker": "SPY", "per_share": 0.5})
    test.at(MONDAY + 2 * DAY, {"SPY": 100})
    report = test.report()
    (trade,) = report.trades
    assert (trade.quantity, trade.entry_price, trade.exit_price, trade.pnl) == (40, 125, 100, -1000)
    assert (report.final_equity, report.income, report.buy_and_hold_pct) == (9020, 20, -20)
    with pytest.raises(ValueError, match="ratio is missing"):
        test.corporate_action(id="c", type="split", ticker="SPY")


@pytest.fixture
def backtest(tmp_path):
    def run(given, actions, closes=(404, 408, 103, 104)):
        rows = (f"2026-03-0{day},{it},{it},{it},{it}" for day, it in enumerate(closes, 2))
        files = {
            "given": given,
            "bars": "\n".join(["time,open,high,low,close", *rows]),
            "actions": actions,
            "config": config(),
        }
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        options = ("--bars", f"RELIANCE={tmp_path}/bars", "--corporate-actions", tmp_path / "actions")
        return command("backtest", tmp_path / "given", *options, "--config", tmp_path / "config", "--json")

    return run


FILE = "type,ticker,effective,ratio,per_share\nsplit,RELIANCE,2026-03-04,4,\ndividend,RELIANCE,2026-03-05,,0.5\n"
DAILY = json.dumps(PLAIN | {"timeframe": "1d", "stop_loss": "5%"})


def response(time):
    return json.dumps({"time": time, "response": {"actions": [buy("RELIANCE", quantity=10, stop_loss=380)]}})


@pytest.mark.parametrize(
    ("given", "equity", "quantity"),
    [
        (DAILY, 100_000 + 40 * 2 + 20, 40),
        (response("2026-03-02T20:00:00Z"), 100_000 + 40 * 2 + 20, 40),
        # Written the evening before the split, in old shares, and filled at the first open after it.
        (response("2026-03-03T20:00:00Z"), 100_000 + 40 * 1 + 20, 40),
        # Filled at the ex-date's open, which is too late for the dividend.
        (response("2026-03-04T20:00:00Z").replace("380", "90"), 100_000, 10),
    ],
)
def test_the_command_takes_a_file(backtest, given, equity, quantity):
    report = json.loads(backtest(given, FILE).stdout)
    assert (report["final_equity"], report["open_positions"]) == (str(equity), {"RELIANCE": str(quantity)})


def test_bars_that_do_not_show_the_split_are_refused(backtest):
    assert "if the bars are adjusted" in backtest(DAILY, FILE, (101, 102, 103, 104)).output
    assert "they show it at 2026-03-04" in backtest(DAILY, FILE.replace("03-04", "03-03")).output
    assert json.loads(backtest(DAILY, FILE.replace("03-04", "03-04T14:30:00Z")).stdout)["final_equity"] == "100100"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffExport\r\n\r\nType;Symbol;Ex-Date;Ratio;Source\r\nSplit;gld;2026/03/04;1-for-3;wire\r\n;;;\r\n",
        '[{"type": "split", "ticker": "GLD", "effective": "2026-03-04T05:00:00Z", "ratio": "1/3"}]',
    ],
)
def test_a_file_is_read_as_people_write_it(text):
    (it,) = read_actions(text.encode(), "America/New_York")
    assert (it.ticker, it.ratio, it.effective.isoformat()) == ("GLD", "1/3", "2026-03-04T05:00:00+00:00")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("0.5", "0,5", "line 3: a value has no column"),
        ("2026-03-04", "03/04/2026", "line 2: effective"),
        ("2026-03-04", "", "line 2: effective is missing"),
        ("split", "merger", "line 2: type must be"),
        ("type", "kind", "no line names the columns"),
    ],
)
def test_a_fault_in_the_file_names_its_line(old, new, words):
    with pytest.raises(InvalidInput, match=words):
        read_actions(FILE.replace(old, new).encode(), "UTC")


@pytest.mark.parametrize("is_adjusted", [False, True])
def test_a_live_strategy_takes_no_signal_from_a_split_and_closes_its_new_shares(is_adjusted):
    bars = bars_of(*[100] * 6, 101, 102, 103, 104, 105, 90)
    old = raw(bars, 9, 4)

    async def main():
        async with Live() as node:
            await node.start(rule(entry=when("close", ">=", 404), exit=when("close", "<", "lowest(5)")))
            await node.feed(old[:9])
            await node.run(announce, action(type="split", ticker="RELIANCE", ratio="4"), "ada")
            if is_adjusted:
                await node.put(*bars[:9])
            held = []
            for it in bars[9:]:
                await node.feed([it])
                held.append(node.engine.ledger.accounts["paper"].portfolio.quantity("RELIANCE"))
            return held

    assert asyncio.run(main()) == [40, 40, 0]
