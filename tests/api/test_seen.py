"""A request that names what a person saw is refused once that has changed."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.executors.alpaca import Alpaca
from tests.executors.standin import KEYS
from tests.harness import CONFIG, Gateway, buy, eventually

ACTIVE = {"state": "active"}


def put(gateway, account, state, seen=None):
    return gateway.call("PUT", f"/v1/accounts/{account}/state", {"state": state, "reason": "a drill", "seen": seen})


def seen_in(response):
    return {name: response.body[name] for name in ("state", "time")}


def is_refused(response):
    return (response.status, response.body.get("code")) == (409, "changed_since_seen")


@pytest.mark.parametrize(("held", "wanted"), [("halted", "reducing"), ("halted", "active"), ("reducing", "active")])
def test_only_the_control_that_was_seen_is_loosened(gateway, account, held, wanted):
    older, newer = put(gateway, account, held), put(gateway, account, held)
    for stale in (ACTIVE, seen_in(older), {"state": held}):
        assert is_refused(put(gateway, account, wanted, stale))
    assert gateway.get(f"/v1/accounts/{account}/state")["controls"] == [newer.body]
    assert put(gateway, account, wanted, seen_in(newer)).body["state"] == wanted


def test_a_stale_view_never_keeps_anyone_from_tightening(gateway, account):
    stale = seen_in(put(gateway, account, "halted"))
    put(gateway, account, "active")
    for state in ("reducing", "reducing", "halted", "halted"):
        assert put(gateway, account, state, stale).body["state"] == state


def test_a_halt_that_races_a_resume_always_stands(gateway, account):
    with ThreadPoolExecutor(2) as pool:
        for _ in range(20):
            seen = seen_in(put(gateway, account, "reducing"))
            list(pool.map(put, [gateway] * 2, [account] * 2, ["halted", "active"], [seen] * 2))
            assert gateway.get(f"/v1/accounts/{account}/state")["state"] == "halted"


def test_an_exit_is_removed_only_at_the_quantity_that_was_seen(gateway, account):
    order = gateway.submit(buy("SPY", quantity=10, stop_loss=400), account=account)["verdicts"][0]["order"]
    route = f"/v1/accounts/{account}/exits/{order['id']}?seen_quantity="
    assert is_refused(gateway.call("DELETE", route + "4"))
    assert gateway.call("DELETE", route + "10.0").status == 200


def test_an_order_is_resolved_only_as_it_was_seen(tmp_path):
    with Alpaca() as alpaca, Gateway(tmp_path, CONFIG + alpaca.account(), env=os.environ | KEYS) as gateway:
        eventually(lambda: gateway.get("/v1/accounts/main/broker")["opened"] and "BTC-USD" in gateway.get("/v1/quotes"))
        alpaca.fail_next_order("drop")
        gateway.submit(buy("BTC-USD", quantity="0.1"), account="main", key="k")
        (order,) = eventually(lambda: gateway.get("/v1/accounts/main/broker")["orders_in_doubt"])

        def resolve(filled):
            seen = {"status": "unknown", "filled_quantity": filled}
            body = {"reason": "not there", "filled_quantity": 0, "seen": seen}
            return gateway.call("POST", f"/v1/orders/{order['id']}/resolve", body)

        assert is_refused(resolve("0.05"))
        assert resolve("0").body["status"] == "cancelled"
