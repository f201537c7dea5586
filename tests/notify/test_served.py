"""Notifications from a real gateway process."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import time
from email.utils import formatdate
from urllib.parse import parse_qs, urlsplit

import pytest
from standardwebhooks import Webhook

from gateway.config.notify import Destination
from gateway.notify.senders import Message, NotDelivered, sender_for
from tests.executors.standin import Fault
from tests.harness import ORDERGATE, Gateway, buy, eventually, sell
from tests.history.stores import ordergate
from tests.notify.receiver import SECRET, Receiver

ENV = os.environ | {"DESK_SECRET": SECRET}
CONFIG = """public_url = "https://risk.example/"
question_ttl = "1s"
[instruments]
SPY.step = "1"
[accounts.paper]
cash = "100000"
limits.review_above_notional = 20000
[accounts.perps]
kind = "perpetual"
cash = "10000"
limits.max_leverage = 10
"""


@pytest.fixture
def receiver():
    with Receiver() as it:
        yield it


def quote(gateway, price):
    assert gateway.call("PUT", "/v1/quotes", {"SPY": {"bid": price, "ask": price}}).status == 200


def set_state(gateway, state, reason="a drill"):
    assert gateway.call("PUT", "/v1/state", {"state": state, "reason": reason}).status == 200


def reasons(receiver):
    return [it["data"]["reason"] for it in receiver.got()]


def test_each_event_arrives_signed_in_order_and_links_to_its_page(receiver, tmp_path):
    tables = receiver.table() + receiver.table("halts", 'events = ["control.changed"]')
    with Gateway(tmp_path, CONFIG + tables + receiver.table("perps", 'accounts = ["perps"]'), env=ENV) as gateway:
        quote(gateway, 500)
        asked = gateway.submit(buy("SPY", quantity=50))
        eventually(lambda: "question.expired" in receiver.types())
        gateway.submit(buy("SPY", quantity=10, stop_loss=480))
        set_state(gateway, "halted")
        quote(gateway, 479)
        set_state(gateway, "active")
        eventually(lambda: "exit.fired" in receiver.types())
        gateway.submit(buy("SPY", quantity=10, leverage=10), account="perps")
        quote(gateway, 400)
        gateway.submit(buy("SPY", quantity=1), account="perps")
        for price in 4, 400, 4, 400:
            quote(gateway, price)
        for _ in range(25):
            gateway.submit(sell("SPY", pct=0))
        set_state(gateway, "reducing")
        eventually(lambda: len(receiver.got("halts")) == receiver.types().count("control.changed") == 3)

        assert receiver.types() == [
            *("question.opened", "question.expired", "order.filled", "control.changed", "exit.held", "control.changed"),
            *("exit.fired", "order.filled", "order.filled", "position.liquidated", "order.filled", "quote.suspect"),
            *("rejections.burst", "control.changed"),
        ]
        got = {it["type"]: it["data"] for it in receiver.got()}
        assert all(set(it) == {"type", "timestamp", "data"} for it in receiver.got())
        assert got["question.opened"]["url"] == f"https://risk.example/#/decisions/{asked['id']}"
        assert (got["exit.held"]["ticker"], got["question.expired"]["ticker"]) == ("SPY", "SPY")
        assert got["quote.suspect"]["url"] == "https://risk.example/#/portfolio?account=perps"
        assert all(Webhook(SECRET).verify(it.body, dict(it.headers)) for it in receiver.calls)
        assert (got["exit.fired"]["trigger"], got["exit.held"]["code"]) == ("stop_loss", "halted")
        assert (got["order.filled"]["filled_quantity"], got["order.filled"]["fill_price"]) == ("1", "400")
        assert got["rejections.burst"]["codes"] == {"pct_out_of_range": 10}
        query = urlsplit(urlsplit(got["rejections.burst"]["url"]).fragment).query
        assert parse_qs(query)["code"] == ["pct_out_of_range"]
        assert len(gateway.get(f"/v1/decisions?{query}")["decisions"]) == 25
        eventually(lambda: receiver.types("perps").count("control.changed") == 3)
        assert {it["data"].get("account") for it in receiver.got("perps")} == {"perps", None}


def test_nothing_is_lost_or_reordered_through_an_outage_and_a_kill_and_admission_goes_on(receiver, tmp_path):
    with Gateway(tmp_path, CONFIG + receiver.table(more='events = ["control.changed"]'), env=ENV) as gateway:
        quote(gateway, 500)
        set_state(gateway, "reducing", "1")
        eventually(receiver.got)
        receiver.faults += [
            Fault("POST", "/desk", (307, None, {"Location": "/elsewhere"})),
            Fault("POST", "/desk", "hang"),
        ]
        set_state(gateway, "halted", "2")
        set_state(gateway, "active", "3")
        eventually(lambda: not receiver.faults)
        assert gateway.submit(buy("SPY", quantity=1))["status"] == "admitted"
        assert "\nordergate_notify_failing 1.0" in gateway.get("/metrics")
        gateway.kill()
        gateway.start()
        eventually(lambda: len(receiver.got()) == 3)

        assert (reasons(receiver), {it.path for it in receiver.calls}) == (["1", "2", "3"], {"/desk"})
        assert len({it.headers["webhook-id"] for it in receiver.calls}) == 3
        gateway.process.send_signal(signal.SIGTERM)
        gateway.process.communicate()
        calls = len(receiver.calls)
        gateway.start()
        set_state(gateway, "halted", "4")
        eventually(lambda: len(receiver.got()) == 4)
        assert len(receiver.calls) == calls + 1
        assert SECRET not in (tmp_path / "log").read_text()


def test_a_destination_starts_at_its_reload_and_one_that_is_gone_waits_for_the_next(receiver, tmp_path):
    with Gateway(tmp_path, CONFIG, env=ENV) as gateway:
        set_state(gateway, "halted", "before")
        gateway.config.write_text(CONFIG + receiver.table().replace("DESK_SECRET", "UNSET"))
        refused = gateway.call("POST", "/v1/policy/reload")
        assert "notify.desk.secret_env: the variable UNSET is not set" in refused.body["detail"]
        gateway.config.write_text(CONFIG + receiver.table())
        receiver.status = 410
        assert gateway.call("POST", "/v1/policy/reload").status == 200
        set_state(gateway, "active", "after")
        eventually(lambda: "it answered 410" in (tmp_path / "log").read_text())
        receiver.status = 204
        assert gateway.call("POST", "/v1/policy/reload").status == 200
        eventually(receiver.got)
        assert (reasons(receiver), len(receiver.calls)) == (["after"], 2)


def test_notify_test_tries_each_destination_and_names_what_is_wrong(receiver, tmp_path):
    (config := tmp_path / "gateway.toml").write_text(
        receiver.table()
        + receiver.table("rotating").replace("DESK_SECRET", "TWO")
        + receiver.table("wrong").replace("DESK_SECRET", "WRONG")
        + receiver.table("short").replace("DESK_SECRET", "SHORT")
    )
    other = "whsec_" + "A" * 32
    env = ENV | {"TWO": f"{other} {SECRET}", "WRONG": other, "SHORT": "hunter2"}

    def run(*names):
        argv = [ORDERGATE, "notify", "test", *names, "--config", config]
        done = subprocess.run(argv, env=env, capture_output=True, text=True)
        return done.returncode, (done.stdout + done.stderr).splitlines()

    status, lines = run()
    assert (status, lines[:3]) == (
        1,
        ["desk: delivered", "rotating: delivered", "wrong: not delivered: it answered 401"],
    )
    assert "openssl rand" in lines[3] and "hunter2" not in lines[3]
    assert (run("desk")[0], run("dsk")[0], receiver.types()) == (0, 2, ["notify.test"] * 2)


def test_a_hung_send_is_not_repeated_by_a_reload_and_does_not_hold_up_a_stop(receiver, tmp_path):
    pytest.importorskip("apprise")
    config = CONFIG.partition("\n")[2] + receiver.table("late") + '[notify.chat]\napprise_env = "CHAT"\n'
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(20)
        env = ENV | {"CHAT": f"json://127.0.0.1:{silent.getsockname()[1]}/?rto=300"}
        receiver.faults.append(Fault("POST", "/late", "hang"))
        with Gateway(tmp_path, config, env=env) as gateway:
            set_state(gateway, "halted")
            eventually(lambda: not receiver.faults)
            with silent.accept()[0]:
                gateway.config.write_text(config + receiver.table())
                assert gateway.call("POST", "/v1/policy/reload").status == 200
                set_state(gateway, "active")
                eventually(receiver.got)
                gateway.process.terminate()
                assert gateway.process.wait(30) == 0
    assert [it.path for it in receiver.calls] == ["/late", "/desk"]
    assert receiver.got()[0]["data"]["url"] == f"{gateway.url}/#/control"


def test_the_doctor_names_an_unusable_destination_and_sends_nothing(receiver, tmp_path, monkeypatch):
    monkeypatch.setenv("DESK_SECRET", SECRET)
    monkeypatch.setenv("SHORT", "hunter2")
    tables = receiver.table() + receiver.table("short").replace("DESK_SECRET", "SHORT")
    (config := tmp_path / "gateway.toml").write_text(CONFIG.partition("\n")[2] + tables)
    result = ordergate("doctor", "--config", config, "--db", tmp_path / "gateway.db", "--json")
    rows = [it for it in json.loads(result.stdout)["checks"] if it["check"] == "notify"]
    assert [it["status"] for it in rows] == ["pass", "fail", "warn"]
    assert rows[1]["detail"].startswith("notify.short.secret_env") and "hunter2" not in result.output
    assert (result.exit_code, receiver.calls) == (1, [])


def test_retry_after_may_be_a_date(receiver, monkeypatch):
    monkeypatch.setenv("DESK_SECRET", SECRET)
    sender = sender_for("desk", Destination(f"{receiver.url}/desk", "DESK_SECRET"))
    for header, seconds in ("600", 600), (formatdate(time.time() + 600, usegmt=True), 600), ("soon", 0):
        receiver.faults.append(Fault("POST", "/desk", (429, None, {"Retry-After": header})))
        with pytest.raises(NotDelivered) as refusal:
            asyncio.run(sender.send(Message("1", b"{}", "", "")))
        assert refusal.value.retry_after == pytest.approx(seconds, abs=60)
