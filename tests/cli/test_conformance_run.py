"""`ordergate conformance` against the stand-ins, sound and faulty."""

import json
import signal
import subprocess
from decimal import Decimal

import pytest
from click.testing import CliRunner

from executors.alpaca import inspection
from executors.ccxt import CcxtBroker
from gateway.cli.main import main
from tests.executors.alpaca import Alpaca
from tests.executors.binance import Binance
from tests.executors.bybit import Bybit
from tests.executors.coinbase import Coinbase
from tests.executors.conftest import alpaca, keys  # noqa: F401
from tests.executors.okx import Okx
from tests.executors.perpetuals import binance, bybit
from tests.executors.perpetuals.hyperliquid import WALLET_KEYS, Hyperliquid
from tests.executors.standin import Placed
from tests.harness import ORDERGATE, eventually

pytestmark = pytest.mark.usefixtures("keys")

LISTED = "".join(f'instruments.{it}.step = "0.001"\n' for it in ("SPY", "BTC-USD", "BTC-USDT", "BTC-USDC"))
AGREED = "--yes", "--vouch-paper"


@pytest.fixture(autouse=True)
def unthrottled(monkeypatch):
    """At its usual rate, CCXT would spend most of a minute on each run."""
    prepare = CcxtBroker.prepare

    async def quickly(self):
        await prepare(self)
        self._exchange.rateLimit = 0.001

    monkeypatch.setattr(CcxtBroker, "prepare", quickly)


@pytest.fixture
def arguments(tmp_path):
    def arguments(account, ticker, *options):
        (path := tmp_path / "gateway.toml").write_text(LISTED + account)
        return ["conformance", "--config", str(path), "--account", "main", "--ticker", ticker, "--json", *options]

    return arguments


@pytest.fixture
def run(arguments):
    """Gives the steps that did not pass."""

    def run(standin, ticker="SPY", wait="0.1"):
        result = CliRunner().invoke(main, arguments(standin.account(), ticker, *AGREED, "--wait", wait))
        assert result.stdout, result.output
        rows = json.loads(result.stdout)["checks"]
        assert result.exit_code == any(it["status"] == "fail" for it in rows)
        return {it["check"]: f"{it['status']}: {it['detail']}" for it in rows if it["status"] != "pass"}

    return run


def failed(rows):
    return [name for name, it in rows.items() if it.startswith("fail")]


def working(standin):
    return [it for it in standin.orders if it.is_open]


def test_a_share_passes_every_step_and_the_users_own_order_and_position_stay(run, alpaca):  # noqa: F811
    alpaca.positions["SPY"] = Decimal(7)
    alpaca.orders.append(theirs := Placed("theirs", "BRK.B", "buy", Decimal(1), Decimal(300)))
    assert run(alpaca) == {}
    assert (alpaca.positions["SPY"], working(alpaca), {it.quantity for it in alpaca.orders}) == (7, [theirs], {1})


@pytest.mark.parametrize(
    ("kind", "ticker"),
    [(Alpaca, "BTC-USD"), (Binance, "BTC-USD"), (Bybit, "BTC-USD"), (Okx, "BTC-USD"), (Coinbase, "BTC-USD")],
    ids=["alpaca", "binance", "bybit", "okx", "coinbase"],
)
def test_a_fee_in_the_coin_is_accounted_for_and_none_of_the_users_coin_is_sold(run, kind, ticker):
    pytest.importorskip("ccxt")
    with kind() as standin:
        standin.fee_rate = Decimal("0.0025")
        rows = run(standin, ticker)
    assert (set(rows) - {"OCO order", "stop order"}, failed(rows), working(standin)) == (set(), [], [])
    assert 2 <= standin.positions["BTC/USD"] < Decimal("2.0001")
    assert max(it.quantity for it in standin.orders) * 50000 < 20


@pytest.mark.parametrize("kind", [binance.Binance, bybit.Bybit])
def test_a_perpetual_passes(run, kind):
    pytest.importorskip("ccxt")
    with kind() as venue:
        rows = run(venue, "BTC-USDT")
    assert (set(rows) - {"OCO order", "stop order"}, failed(rows), working(venue)) == (set(), [], [])


def test_an_order_that_the_bulk_look_up_leaves_to_its_own_is_no_failure(run, monkeypatch):
    pytest.importorskip("coincurve")
    for variable, key in WALLET_KEYS.items():
        monkeypatch.setenv(variable, key)
    with Hyperliquid() as venue:
        rows = run(venue, "BTC-USDC")
    assert (set(rows), failed(rows), working(venue)) == ({"bulk look-up", "OCO order"}, [], [])


@pytest.mark.parametrize(
    ("table", "options", "answer", "words"),
    [
        ("live = true", AGREED, "", "is live"),
        ("", ["--yes"], "", "--vouch-paper"),
        ("", ["--vouch-paper"], "n\n", "Buy 1 SPY, for about 500.01 USD"),
        ("", ["--vouch-paper"], "", "no order was sent"),
    ],
)
def test_nothing_is_sent_to_a_live_account_or_without_a_go_ahead(arguments, alpaca, table, options, answer, words):  # noqa: F811
    result = CliRunner().invoke(main, arguments(alpaca.account(table=table), "SPY", *options), input=answer)
    assert (result.exit_code, words in result.output, alpaca.posts) == (2, True, [])


def test_no_word_overrules_a_broker_that_says_it_is_live(arguments, alpaca, monkeypatch):  # noqa: F811
    monkeypatch.setitem(inspection._IS_LIVE, "127.0.0.1", True)
    result = CliRunner().invoke(main, arguments(alpaca.account(), "SPY", *AGREED))
    assert (result.exit_code, "is live" in result.output, alpaca.posts) == (2, True, [])


def test_a_short_of_the_users_is_not_covered(arguments, alpaca):  # noqa: F811
    alpaca.positions["SPY"] = Decimal(-3)
    result = CliRunner().invoke(main, arguments(alpaca.account(), "SPY", *AGREED))
    assert (result.exit_code, alpaca.posts) == (2, [])


class Closed(Alpaca):
    def place(self, placed):
        self.orders.append(placed)
        return True


def test_in_a_closed_market_the_fills_are_skipped_and_nothing_waits_for_the_open(run):
    with Closed() as closed:
        rows = run(closed)
    assert (failed(rows), working(closed), "seems closed" in rows["fill"]) == ([], [], True)


class Skims(Alpaca):
    """Delivers less than it reports."""

    def fill(self, placed, quantity, price):
        super().fill(placed, quantity, price)
        self.positions[placed.symbol] -= quantity / 200 * (placed.side == "buy")


def test_a_hidden_fee_fails_and_is_not_made_up_from_the_users_coin(run):
    with Skims() as standin:
        assert failed(run(standin, "BTC-USD")) == ["fee and holdings"]
    assert 2 <= standin.positions["BTC/USD"] < Decimal("2.000000001")


def test_a_cancel_that_never_happens_fails_and_the_order_is_named(run, alpaca):  # noqa: F811
    alpaca.cancel_status = "pending_cancel"
    rows = run(alpaca)
    (left,) = alpaca.orders
    assert (failed(rows), left.client_id in rows["clean-up"]) == (["cancel", "clean-up"], True)


class Faulty(Alpaca):
    """Takes its `nth` order, and gives `reply` in place of an answer."""

    def __init__(self, nth, reply):
        super().__init__()
        self.nth, self.reply = nth, reply

    def respond(self, call):
        answer = super().respond(call)
        return self.reply if call.method == "POST" and len(self.posts) == self.nth else answer


@pytest.mark.parametrize(
    ("nth", "step"), [*enumerate(("resting limit", "fill", "stop order", "OCO order", "closing sell"), 1)]
)
def test_an_order_whose_answer_is_lost_fails_and_is_undone_once(run, nth, step):
    with Faulty(nth, "drop") as standin:
        standin.positions["SPY"] = Decimal(7)
        assert failed(run(standin)) == [step]
    assert (standin.positions["SPY"], working(standin)) == (7, [])


def test_ctrl_c_cancels_the_stop_and_sells_the_share(arguments):
    with Faulty(3, "hang") as standin:
        command = [ORDERGATE, *arguments(standin.account(), "SPY", *AGREED)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            eventually(lambda: len(standin.orders) == 3)
            process.send_signal(signal.SIGINT)
            rows = json.loads(process.communicate()[0])["checks"]
    assert [(it["check"], it["status"]) for it in rows[-2:]] == [("run", "fail"), ("clean-up", "pass")]
    assert (process.returncode, standin.positions["SPY"], working(standin)) == (1, 0, [])
