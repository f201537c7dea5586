"""Stops that rest at Alpaca, behind a real gateway process."""

import os
from decimal import Decimal
from uuid import uuid4

from tests.executors.standin import KEYS
from tests.harness import Gateway, buy, eventually, sell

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
