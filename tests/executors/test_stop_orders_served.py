"""Stops that rest at Alpaca, behind a real gateway process."""

import csv
import os
from decimal import Decimal
from uuid import uuid4

from tests.executors.standin import KEYS
from tests.executors.test_alpaca_account import FAST, compared, held, is_sound, portfolio, serving
from tests.executors.test_served import place
from tests.harness import Gateway, buy, eventually, sell
from tests.history.stores import ordergate

INSTRUMENTS = '[instruments]\nSPY.step = "0.0001"\n'


def test_a_move_a_sell_a_buy_a_halt_and_a_kill_keep_alpaca_in_step(alpaca, tmp_path):
    config = INSTRUMENTS + alpaca.account(settings='exits_at = "broker"\nquotes_every = "1s"')
    with Gateway(tmp_path, config, env=os.environ | KEYS) as gateway:

        def submit(action):
            return gateway.submit(action, account="main", key=uuid4().hex)["verdicts"][0]

        def books():
            return gateway.get("/v1/accounts/main/portfolio")

        def rests(*expected):
            def orders():
                listed = gateway.get("/v1/accounts/main/orders?status=open")["orders"]
                terms = [(it["quantity"], it.get("stop_price"), it.get("target_price")) for it in listed]
                return terms == list(expected) and not any(it.get("cancel_requested") for it in listed)

            eventually(orders)

        eventually(lambda: submit(buy("SPY", quantity="10.5", stop_loss=480)).get("order"))
        rests(("10", "480", None))
        (armed,) = books()["exits"]
        assert armed["holders"] == {"stop_loss": "both"}
        refused = gateway.call("DELETE", f"/v1/orders/{armed['stop_order']['order_id']}")
        assert (refused.status, "remove or move the exit" in str(refused.body)) == (400, True)

        # Alpaca refuses a buy beside a plain stop, and a sell of the shares that a stop holds.
        submit(buy("SPY", quantity=5))
        eventually(lambda: books()["positions"]["SPY"]["quantity"] == "15.5")
        submit(sell("SPY", quantity="7.5"))
        rests(("8", "480", None))
        submit({"ticker": "SPY", "action": "set_exits", "stop_loss": 490, "take_profit": 550})
        rests(("8", "490", "550"))
        assert books()["exits"][0]["holders"] == {"stop_loss": "broker", "take_profit": "broker"}

        for state, expected in ("halted", []), ("active", [("8", "490", "550")]):
            assert gateway.call("PUT", "/v1/state", {"state": state, "reason": "a drill"}).status == 200
            rests(*expected)
        submit(buy("SPY", quantity=3))
        eventually(lambda: books()["positions"]["SPY"]["quantity"] == "11")
        gateway.kill()
        alpaca.trade("SPY", Decimal(489))
        assert alpaca.positions["SPY"] == 3
        gateway.start()

        eventually(lambda: books()["exits"] == [] and books()["positions"]["SPY"]["quantity"] == "3")
        assert (alpaca.positions["SPY"], Decimal(books()["cash"])) == (3, alpaca.cash)
        assert {it.status for it in alpaca.posts} == {200}
        assert gateway.get("/v1/accounts/main/broker")["drift"] is None
        assert "stop_order_filled" in (gateway.folder / "log").read_text()


def test_a_coins_stop_covers_what_the_fee_left_and_counts_as_no_action_of_the_bots(alpaca, tmp_path):
    alpaca.fee_rate, alpaca.positions = Decimal("0.0025"), {}
    with serving(tmp_path, ["BTC-USD"], alpaca.account(settings=f'exits_at = "broker"\n{FAST}')) as gateway:
        place(gateway, "main", buy("BTC-USD", quantity="0.2", stop_loss=48000))
        eventually(lambda: [it.get("holders") for it in portfolio(gateway)["exits"]] == [{"stop_loss": "broker"}])
        gateway.kill()
        alpaca.trade("BTC/USD", 47900)
        gateway.start()
        compared(alpaca)
        assert [(it.side, it.filled) for it in alpaca.orders] == [("buy", Decimal("0.2")), ("sell", Decimal("0.1995"))]
        assert (Decimal(portfolio(gateway)["cash"]), held(gateway)) == (alpaca.cash, {})
        assert ({it.status for it in alpaca.posts}, gateway.get("/v1/accounts/main/broker")["drift"]) == ({200}, None)
        assert gateway.get("/v1/stats")["totals"]["admitted"] == 1
    assert is_sound(gateway)
    for kind, column in ("orders", "stop_price"), ("verdicts", "order_stop_price"):
        text = ordergate("export", kind, "--format", "csv", "--db", gateway.folder / gateway.db).stdout
        assert [it[column] for it in csv.DictReader(text.splitlines())][-1] == "48000"
