"""Real gateway processes on one PostgreSQL store."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from http.client import HTTPException
from itertools import count
from threading import Event

from tests.harness import CONFIG, DECISIONS, ORDERGATE, batch, buy, eventually, outcomes
from tests.postgres import PASSWORD
from tests.runtime.nodes.exchange import CASH, PRICE, Exchange, installed_in
from tests.storage.test_migrate import ordergate

ONE_A_DAY = CONFIG + "\n[limits]\nmax_orders_per_day = 1\n"
BROKERED = """
[instruments]
SPY = {{ step = "1" }}

[accounts.live]
executor = "tiny"
options = {{ url = "{}" }}
"""


def cash(gateway, account="paper"):
    return Decimal(gateway.get(f"/v1/accounts/{account}/portfolio")["cash"])


def test_limits_halts_and_the_policy_hold_across_nodes(node, postgres_url, tmp_path):
    one, two = node("one"), node("two", ONE_A_DAY)
    eventually(lambda: any(line["event"] == "policy_followed" for line in one.logs()))
    order = buy("SPY", quantity=1)
    assert one.call("PUT", "/v1/state", {"state": "halted", "reason": "a drill"}).status == 200
    assert outcomes(two.submit(order)) == ["halted"]
    assert two.call("PUT", "/v1/state", {"state": "active", "reason": "it is over"}).status == 200
    eventually(lambda: outcomes(one.submit(order, query="?dry_run=true")) == ["admitted"])

    with ThreadPoolExecutor(8) as pool:
        found = [outcomes(decision)[0] for decision in pool.map(lambda it: it.submit(order), [one, two] * 8)]
    assert (found.count("admitted"), len(set(found))) == (1, 2)
    eventually(lambda: cash(one) == cash(two) == 99_500)

    one.kill()
    argv, env = [ORDERGATE, "serve", "--port", "0"], os.environ | {"ORDERGATE_DB": postgres_url}
    for more, message in ((["--config", one.config], "a later file has replaced it"), ([], "without --config")):
        late = subprocess.run([*argv, *more], env=env, cwd=tmp_path, capture_output=True, text=True, timeout=30)
        assert late.returncode == 2 and message in late.stderr
    assert "admitted" not in outcomes(two.submit(order))
    with subprocess.Popen([*argv, "--config", one.config, "--roll-back"], env=env, stdout=subprocess.PIPE) as late:
        late.stdout.readline()
        late.kill()
    assert outcomes(two.submit(order)) == ["admitted"]


class Load:
    """Bots that buy for 100 at a time, and repeat each request, on either node, until it is answered."""

    def __init__(self, nodes):
        self.nodes, self.answers, self.statuses, self.enough = nodes, {}, set(), Event()

    def run(self, bot):
        turns = count(bot)
        for number in count():
            key = f"{bot}-{number}"
            self.answers[key] = eventually(lambda key=key: self._try(self.nodes[next(turns) % 2], key), 60)
            if self.enough.is_set():
                return

    def wait_for(self, more):
        wanted = len(self.answers) + more
        eventually(lambda: len(self.answers) >= wanted, 60)

    def _try(self, gateway, key):
        try:
            response = gateway.call("POST", DECISIONS, batch(buy("SPY", notional=100)), {"Idempotency-Key": key})
        except (OSError, HTTPException):
            return None
        self.statuses.add(response.status)
        return response.status == 200 and response.body


def test_a_killed_node_and_a_crashed_database_lose_nothing_and_overspend_nothing(node, cluster, postgres_url):
    config = CONFIG.replace('"100000"', '"30050"')
    one, two = node("one", config), node("two", config)
    load = Load([one, two])
    with ThreadPoolExecutor(8) as pool:
        bots = [pool.submit(load.run, bot) for bot in range(8)]
        try:
            load.wait_for(60)
            one.kill()
            load.wait_for(30)
            cluster.crash()
            try:
                eventually(lambda: 503 in load.statuses and two.call("GET", "/readyz").status == 503)
                assert two.call("GET", "/v1/decisions").status == 503
            finally:
                cluster.start()
            load.wait_for(30)
            one.start()
            load.wait_for(max(50, 350 - len(load.answers)))
        finally:
            load.enough.set()
    assert [bot.result() for bot in bots] and load.statuses == {200, 503}

    stored = cluster.sql(postgres_url, "SELECT key, status FROM decisions").split()
    assert sorted(stored) == sorted(f"{key}|{decision['status']}" for key, decision in load.answers.items())
    assert sum(decision["status"] == "admitted" for decision in load.answers.values()) == 300
    for key, decision in load.answers.items():
        assert one.submit(buy("SPY", notional=100), key=key) == decision
    eventually(lambda: cash(one) == cash(two) == 50)
    eventually(lambda: two.get("/v1/stats")["totals"]["admitted"] == 300)
    assert two.get("/readyz") and ordergate("audit", "verify", "--db", postgres_url).exit_code == 0
    assert PASSWORD not in str(one.logs() + two.logs())


def test_another_node_takes_over_a_dead_ones_orders(node, tmp_path):
    with Exchange() as exchange:
        config, env = BROKERED.format(exchange.url), installed_in(tmp_path)
        leader, other = node("leader", config, env), node("other", config, env)
        eventually(lambda: "SPY" in str(other.get("/v1/quotes")) and cash(other, "live") == CASH)
        for quantity in (1, 2):
            assert outcomes(other.submit(buy("SPY", quantity=quantity), account="live", key=str(quantity))) == [
                "admitted"
            ]

        def orders():
            return other.get("/v1/accounts/live/orders")["orders"][::-1]

        # The broker has filled the first, and the leader dies before it hears so, or sends the second.
        eventually(lambda: exchange.fills)
        assert [order["status"] for order in orders()] == ["sent", "new"]
        leader.kill()
        exchange.answering.set()
        eventually(lambda: [order["status"] for order in orders()] == ["filled", "filled"])
        assert exchange.fills == [[order["id"], order["quantity"]] for order in orders()]
        eventually(lambda: cash(other, "live") == CASH - 3 * PRICE)
        assert other.get("/v1/accounts/live/state")["state"] == "active"
