"""A whole gateway over HTTP, on a real clock and a SQLite file, with the venue as its broker."""

import asyncio
from contextlib import asynccontextmanager

import aiohttp

from gateway.api import server
from gateway.config import parse_config
from tests.harness import batch, buy
from tests.history.stores import ordergate
from tests.runtime.venue import Venue

# The venue takes the place of the adapter, so this address is never called.
ACCOUNT = """
[accounts.{}]
executor = "alpaca"
alpaca = {{ base_url = "http://127.0.0.1:9", data_url = "http://127.0.0.1:9" }}
reconcile_every = "0.05s"
unknown_timeout = "0.1s"
broker_timeout = "{}"
"""
CONFIG = '[instruments]\nSPY = { step = "1" }\n' + ACCOUNT.format("live", "0.2s") + ACCOUNT.format("slow", "30s")
BROKER = "/v1/accounts/live/broker"


class Served:
    def __init__(self, session, venues, faults):
        self.session, self.venues, self.faults = session, venues, faults

    async def call(self, method, path, body=None, **options):
        async with self.session.request(method, path, json=body, **options) as response:
            return response.status, await response.json(content_type=None)

    async def buy(self, key, account="live"):
        headers = {"Idempotency-Key": key} if key else {}
        path = f"/v1/accounts/{account}/decisions"
        return await self.call("POST", path, data=batch(buy("SPY", quantity=10)), headers=headers)

    async def until(self, path, condition):
        async with asyncio.timeout(20):
            while not condition(body := (await self.call("GET", path))[1]):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        return body


@asynccontextmanager
async def served(folder, monkeypatch):
    faults = {"live": set(), "slow": set()}
    venues = {name: Venue(it.__contains__) for name, it in faults.items()}
    for variable in ("APCA_API_KEY_ID", "APCA_API_SECRET_KEY"):
        monkeypatch.setenv(variable, "unused")
    monkeypatch.setattr(server, "connect", lambda name, _: venues[name])
    monkeypatch.setattr("gateway.runtime.broker_supervisor._STOP_SECONDS", 0.2)
    monkeypatch.setattr("gateway.runtime.broker_supervisor._LONGEST_SEND_SECONDS", 0)
    async with (
        server.serving(parse_config(CONFIG), str(folder / "gateway.db")) as running,
        aiohttp.ClientSession(running.url) as session,
    ):
        gateway = Served(session, venues, faults)
        assert (await gateway.call("PUT", "/v1/quotes", {"SPY": "500"}))[0] == 200
        yield gateway


def test_an_operator_resolves_and_adopts_and_the_store_verifies(tmp_path, monkeypatch):
    async def main():
        async with served(tmp_path, monkeypatch) as gateway:
            call, venue = gateway.call, gateway.venues["live"]
            calm = {"executor": "alpaca", "opened": True, "drift": None, "orders_in_doubt": [], "error": None}
            assert await call("GET", BROKER) == (200, calm)
            assert (await call("POST", "/v1/accounts/live/adopt", {"reason": "x"}))[1]["code"] == "nothing_to_adopt"

            gateway.faults["live"].add("timeout before accepting")
            await gateway.buy("a")
            (order,) = (await gateway.until(BROKER, lambda it: it["orders_in_doubt"]))["orders_in_doubt"]
            path, seen = f"/v1/orders/{order['id']}/resolve", {"reason": "on the statement", "filled_quantity": "10"}
            assert (await call("POST", path, seen))[0] == 400
            venue.trade("SPY", 10, 4992)
            status, order = await call("POST", path, seen | {"fill_price": "499", "fees": "2"})
            assert (status, order["status"], order["fill_price"]) == (200, "filled", "499")
            assert (await call("POST", path, seen | {"fill_price": "499"}))[1]["code"] == "order_not_in_doubt"

            venue.cash += 300
            drift = (await gateway.until(BROKER, lambda it: it["drift"]))["drift"]
            assert drift["differences"] == [{"kind": "cash", "name": "USD", "books": "45008", "broker": "45308"}]
            assert (await gateway.buy("b"))[1]["verdicts"][0]["code"] == "reduce_only"
            status, books = await call("POST", "/v1/accounts/live/adopt", {"reason": "a dividend"})
            assert (status, books["cash"], (await gateway.buy("c"))[1]["status"]) == (200, "45308", "admitted")

    asyncio.run(main())
    assert ordergate("audit", "verify", "--db", tmp_path / "gateway.db").exit_code == 0
    assert "3 verdicts: all reproduced" in ordergate("replay", "--db", tmp_path / "gateway.db").output


def test_keys_slow_brokers_and_connections(tmp_path, monkeypatch):
    async def main():
        async with served(tmp_path, monkeypatch) as gateway:
            status, problem = await gateway.buy(None)
            assert (status, problem["code"]) == (400, "key_required")

            gateway.faults["slow"].add("timeout after accepting")
            stuck = (await gateway.buy("a", "slow"))[1]["verdicts"][0]["order"]["id"]
            await gateway.until("/v1/accounts/slow/orders", lambda it: it["orders"][0]["status"] == "sent")
            assert await gateway.buy("a") == await gateway.buy("a")
            await gateway.until("/v1/accounts/live/orders", lambda it: it["orders"][0]["status"] == "open")
            assert [len(it.tickets) for it in gateway.venues.values()] == [1, 1]
            assert gateway.venues["slow"].ticket(stuck)

            _, policy = await gateway.call("GET", "/v1/policy")
            live = policy["accounts"]["live"]
            for name, changed in [
                ("live", live | {"alpaca": live["alpaca"] | {"base_url": "http://127.0.0.1:10"}}),
                ("live", live | {"alpaca": live["alpaca"] | {"key_id_env": "OTHER"}}),
                ("copy", live),
            ]:
                edited = policy | {"accounts": policy["accounts"] | {name: changed}}
                _, problem = await gateway.call("PUT", "/v1/policy", edited)
                assert "only the configuration file" in problem["detail"]
            live["cash_tolerance"] = "9"
            assert (await gateway.call("PUT", "/v1/policy", policy))[0] == 200

    asyncio.run(main())
