"""Exits in a real gateway process."""

import os
import shutil
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import uuid4

from tests.api.team import ACCOUNTS, TOKENS, acting_as, entries, metric, set_state
from tests.executors.alpaca import Alpaca
from tests.executors.standin import KEYS
from tests.harness import Gateway, batch, buy, eventually, outcomes, sell
from tests.history.stores import ordergate


def quote(gateway, price):
    assert gateway.call("PUT", "/v1/quotes", {"SPY": {"bid": price, "ask": price}}).status == 200


def exits(gateway, account="paper"):
    return gateway.get(f"/v1/accounts/{account}/portfolio")["exits"]


def logged(gateway, event, *fields):
    return [tuple(it[key] for key in fields) for it in gateway.logs() if it["event"] == event]


def at_alpaca(folder, alpaca, **options):
    config = '[instruments]\nSPY.step = "1"\n"BTC-USD".step = "0.001"\n'
    return Gateway(folder, config + alpaca.account(settings='quotes_every = "0.3s"'), env=os.environ | KEYS, **options)


def protect(gateway, *stops):
    for stop in stops:
        action = buy("SPY", quantity=10, stop_loss=stop)
        eventually(lambda it=action: gateway.submit(it, account="main", key=uuid4().hex)["status"] == "admitted")
    eventually(lambda: len(exits(gateway, "main")) == len(stops))


def assert_verifies_and_replays(gateway):
    for command in ["audit", "verify"], ["replay"], ["replay", "--config", gateway.config, "--json"]:
        result = ordergate(*command, "--db", gateway.folder / gateway.db)
        assert result.exit_code == 0, result.output
    assert '"changed":0' in result.stdout


def test_a_stop_outlives_kills_and_a_halt_and_fires_once(tmp_path):
    with Gateway(tmp_path, ACCOUNTS + entries()) as gateway:
        acting_as(gateway, "operator")
        kept, removed = (
            gateway.submit(buy("SPY", quantity=it, stop_loss="8%"))["verdicts"][0]["order"]["id"] for it in (10, 3)
        )
        path = f"/v1/accounts/paper/exits/{removed}"
        callers = "viewer", "feed", "stranger", "bot", "bot"
        assert [gateway.call("DELETE", path, token=TOKENS[it]).status for it in callers] == [403, 403, 403, 200, 404]
        gateway.kill()
        gateway.start()
        armed = {"id": kept, "ticker": "SPY", "quantity": "10", "stop_loss": "460", "bot": "operator"}
        assert (exits(gateway), metric(gateway, "ordergate_exits", account="paper", state="armed")) == ([armed], 1)

        set_state(gateway, "accounts/paper", "halted")
        quote(gateway, "455")
        assert exits(gateway) == [armed | {"held_by": "halted", "halted_by": {"scope": "account", "name": "paper"}}]
        assert metric(gateway, "ordergate_exits", account="paper", state="held") == 1
        set_state(gateway, "accounts/paper", "active")
        eventually(lambda: not exits(gateway) and logged(gateway, "exit_fired"))
        gateway.kill()
        quote(gateway.start(), "450")
        orders = gateway.get("/v1/accounts/paper/orders")["orders"]
        assert [(it["quantity"], it["fill_price"]) for it in orders if it["side"] == "sell"] == [("10", "455")]
        assert logged(gateway, "exit_fired", "exit", "trigger", "quantity", "bid") == [(kept, "stop_loss", "10", "455")]
        assert logged(gateway, "exit_held", "exit", "code") == [(kept, "halted")]
        assert logged(gateway, "exit_removed", "exit", "by") == [(removed, "bot")]
        assert gateway.get(f"/v1/decisions/{logged(gateway, 'exit_fired', 'decision')[0][0]}")["status"] == "admitted"
    assert_verifies_and_replays(gateway)


def test_a_kill_while_the_broker_has_the_sell_gives_one_sell(tmp_path):
    with Alpaca() as alpaca:
        alpaca.positions["SPY"] = Decimal(50)
        settings = 'broker_timeout = "60s"\nquotes_every = "0.3s"'
        config = '[instruments]\nSPY.step = "1"\n"BTC-USD".step = "0.001"\n' + alpaca.account(settings=settings)
        with Gateway(tmp_path, config, env=os.environ | KEYS) as gateway:
            action = buy("SPY", quantity=10, stop_loss="451.23", take_profit="612.34")
            eventually(lambda: gateway.submit(action, account="main", key=uuid4().hex)["status"] == "admitted")
            eventually(lambda: exits(gateway, "main"))
            alpaca.fail_next_order("hang", accepting=True)
            alpaca.prices["SPY"] = Decimal(440), Decimal(441)
            eventually(lambda: len(alpaca.orders) == 2)
            gateway.kill()
            gateway.start()
            eventually(lambda: not exits(gateway, "main"))
            assert (len(alpaca.posts), alpaca.positions["SPY"]) == (2, 50)
            assert not any(level in it.body for it in alpaca.calls for level in ("451.23", "612.34"))
    assert_verifies_and_replays(gateway)


def test_at_alpaca_a_wrong_quote_buys_nothing_and_a_stop_clears_its_way_and_shows_a_503(tmp_path):
    with Alpaca() as alpaca:
        config = '[instruments]\nSPY.step = "1"\n"BTC-USD".step = "0.001"\n'
        with Gateway(
            tmp_path, config + alpaca.account(settings='quotes_every = "1h"'), env=os.environ | KEYS
        ) as gateway:

            def place(action):
                eventually(lambda: gateway.submit(action, account="main", key=uuid4().hex)["status"] == "admitted")

            place(buy("SPY", quantity=10, stop_loss=450))
            eventually(lambda: exits(gateway, "main"))
            alpaca.prices["SPY"] = Decimal(700), Decimal(701)
            place(buy("SPY", quantity=1))
            eventually(lambda: len(alpaca.orders) == 2)
            assert (alpaca.orders[1].limit, alpaca.orders[1].filled) == (Decimal("510.01"), 0)

            alpaca.cancel_status = "pending_cancel"
            quote(gateway, "440")
            eventually(lambda: alpaca.orders[1].status == "pending_cancel")
            alpaca.fail_next_order((503, {"message": "unavailable"}))
            assert len(alpaca.posts) == 2
            alpaca.orders[1].status = "canceled"
            eventually(lambda: exits(gateway, "main")[0].get("held_by") == "order_unknown")
            assert (len(alpaca.posts), metric(gateway, "ordergate_exits", account="main", state="held")) == (3, 1)
    assert_verifies_and_replays(gateway)


def test_a_feed_that_runs_a_minute_ahead_buys_nothing_on_a_glitch_and_fires_a_stop(tmp_path):
    with Alpaca() as alpaca, at_alpaca(tmp_path, alpaca) as gateway:
        alpaca.quoted_at = (datetime.now(UTC) + timedelta(seconds=60)).isoformat()
        protect(gateway, 470)
        with alpaca.lock:
            alpaca.prices["SPY"] = Decimal(5), Decimal(5)
        eventually(lambda: exits(gateway, "main")[0].get("held_by") == "suspect_quote")
        assert outcomes(gateway.submit(buy("SPY", notional=900), account="main", key="k")) == ["suspect_quote"]
        with alpaca.lock:
            alpaca.quoted_at = (datetime.now(UTC) + timedelta(seconds=60)).isoformat()
            alpaca.prices["SPY"] = Decimal(460), Decimal(461)
        eventually(lambda: not exits(gateway, "main"))
        assert [(it.side, it.filled, it.price) for it in alpaca.orders[1:]] == [("sell", 10, 460)]
        assert len(alpaca.posts) == 2


def test_after_a_restore_neither_a_spent_stop_nor_a_retried_key_sells_again(tmp_path):
    def retry(gateway):
        body = batch(sell("SPY", quantity=7))
        return gateway.call("POST", "/v1/accounts/main/decisions", body, {"Idempotency-Key": "once"})

    with Alpaca() as alpaca:
        alpaca.positions["SPY"] = Decimal(50)
        with at_alpaca(tmp_path, alpaca) as gateway:
            protect(gateway, 450, 400)
            assert ordergate("backup", tmp_path / "backup.db", "--db", tmp_path / gateway.db).exit_code == 0
            alpaca.prices["SPY"] = Decimal(440), Decimal(441)
            eventually(lambda: len(exits(gateway, "main")) == 1)
            sold = retry(gateway).body["verdicts"][0]["order"]["id"]
            eventually(lambda: alpaca.positions["SPY"] == 53)

        shutil.copy(tmp_path / "backup.db", tmp_path / "restored.db")
        with at_alpaca(tmp_path, alpaca, db="restored.db") as gateway:
            eventually(lambda: gateway.get("/v1/accounts/main/broker")["drift"])
            assert logged(gateway, "restore_missed_orders", "orders") == [(2,)]
            assert len(gateway.get("/v1/accounts/main/broker")["restore"]["missed"]) == 2
            assert set_state(gateway, "accounts/main", "active").body["code"] == "not_reconciled"
            assert gateway.call("POST", "/v1/accounts/main/adopt", {"reason": "the broker is right"}).status == 200
            eventually(lambda: set_state(gateway, "accounts/main", "active").status == 200)
            refusal = retry(gateway).body
            assert (refusal["code"], sold in refusal["detail"]) == ("key_reused", True)
            assert [it["stop_loss"] for it in exits(gateway, "main")] == ["400"]

            alpaca.prices["SPY"] = Decimal(390), Decimal(391)
            eventually(lambda: not exits(gateway, "main"))
            assert (len(alpaca.posts), alpaca.positions["SPY"]) == (5, 43)
    assert ordergate("audit", "verify", "--db", tmp_path / "restored.db").exit_code == 0
