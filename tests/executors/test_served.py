"""Brokers behind a real gateway process."""

import os
import subprocess
from decimal import Decimal
from pathlib import Path
from uuid import uuid4

import pytest

from tests.executors.alpaca import Alpaca, is_trading
from tests.executors.binance import Binance
from tests.executors.standin import KEY, KEYS, SECRET
from tests.harness import ORDERGATE, Gateway, batch, buy, eventually
from tests.history.stores import ordergate

INSTRUMENTS = '[instruments]\nSPY.step = "0.0001"\n"BTC-USD".step = "0.00000001"\n'
NO_KEYS = {name: value for name, value in os.environ.items() if name not in KEYS}


@pytest.fixture(scope="module")
def venues():
    with Alpaca() as stocks, Alpaca() as slow, Alpaca() as hasty, Binance() as crypto:
        crypto.fee_rate = Decimal("0.001")
        yield {"stocks": stocks, "slow": slow, "hasty": hasty, "crypto": crypto}


@pytest.fixture(scope="module")
def gateway(venues, tmp_path_factory):
    pytest.importorskip("ccxt")
    settings = {"slow": 'broker_timeout = "60s"', "hasty": 'broker_timeout = "1s"'}
    accounts = [venue.account(name, settings=settings.get(name, "")) for name, venue in venues.items()]
    accounts.append('[accounts.acme]\nexecutor = "acme"\noptions.cash = "100000"')
    path = os.pathsep.join([os.environ.get("PYTHONPATH", ""), str(Path(__file__).parent / "plugin")]).strip(os.pathsep)
    env = NO_KEYS | KEYS | {"PYTHONPATH": path}
    with Gateway(tmp_path_factory.mktemp("brokers"), INSTRUMENTS + "".join(accounts), env=env) as gateway:
        yield gateway
        log = (gateway.folder / "log").read_text()
        assert KEY not in log and SECRET not in log and "broker_task_failed" not in log


def place(gateway, account, action):
    """Waits until the account has its rules and a quote."""

    def admitted():
        return gateway.submit(action, account=account, key=uuid4().hex)["verdicts"][0].get("order")

    return eventually(admitted)["id"]


def status(gateway, id):
    decision, _, index = id.rpartition("-")
    return gateway.get(f"/v1/decisions/{decision}")["verdicts"][int(index)]["order"]["status"]


def books(gateway, account):
    portfolio = gateway.get(f"/v1/accounts/{account}/portfolio")
    return Decimal(portfolio["cash"]), Decimal(portfolio["positions"]["BTC-USD"]["quantity"])


@pytest.mark.parametrize("account", ["stocks", "crypto", "acme"])
def test_an_account_opens_fills_and_cancels(gateway, account):
    eventually(lambda: gateway.get(f"/v1/accounts/{account}/broker")["opened"])
    assert books(gateway, account) == (100000, 2)
    action = buy("BTC-USD", quantity="0.1")
    keyless = gateway.call("POST", f"/v1/accounts/{account}/decisions", batch(action))
    assert (keyless.status, "Idempotency-Key" in str(keyless.body)) == (400, True)

    bought = place(gateway, account, action)
    eventually(lambda: status(gateway, bought) == "filled")
    assert books(gateway, account) == (Decimal("94999.99"), Decimal("2.0999" if account == "crypto" else "2.1"))

    resting = place(gateway, account, action | {"limit_price": "49000.17"})
    eventually(lambda: status(gateway, resting) == "open")
    assert gateway.call("DELETE", f"/v1/orders/{resting}").status < 300
    eventually(lambda: status(gateway, resting) == "cancelled")
    assert gateway.get(f"/v1/accounts/{account}/broker")["drift"] is None


def test_a_timeout_after_accepting_gives_one_order(gateway, venues):
    venues["hasty"].fail_next_order("hang", accepting=True)
    bought = place(gateway, "hasty", buy("SPY", quantity="1.5"))
    eventually(lambda: status(gateway, bought) == "filled")
    assert (len(venues["hasty"].posts), venues["hasty"].positions["SPY"]) == (1, Decimal("1.5"))
    assert books(gateway, "hasty")[0] == venues["hasty"].cash


def test_a_slow_broker_delays_no_other_account(gateway, venues):
    venues["slow"].fail_next_order("hang")
    stuck = place(gateway, "slow", buy("SPY", quantity=1))
    eventually(lambda: venues["slow"].posts)
    other = place(gateway, "hasty", buy("SPY", quantity=1))
    eventually(lambda: status(gateway, other) == "filled")
    assert status(gateway, stuck) == "sent"


def test_a_paper_account_only_takes_quotes_and_a_bad_reload_changes_nothing(tmp_path, alpaca):
    config = INSTRUMENTS + alpaca.account("paper", "paper", "cash = 1000")
    with Gateway(tmp_path, config, env=NO_KEYS | KEYS) as gateway:
        place(gateway, "paper", buy("SPY", quantity=1))
        assert gateway.get("/v1/accounts/paper/portfolio")["cash"] == "499.99"
        gateway.config.write_text(config + alpaca.account("new", table='key_id_env = "NOT_SET"'))
        refusal = gateway.call("POST", "/v1/policy/reload")
        assert "accounts.new: the environment variable NOT_SET is not set" in refusal.body["detail"]
        assert gateway.call("GET", "/v1/accounts/new/portfolio").status == 404
    assert not any(map(is_trading, alpaca.calls))


def test_a_paper_accounts_feed_follows_an_unlisted_ticker_with_a_working_order(tmp_path, alpaca):
    config = f'unlisted_step = "1"\n{INSTRUMENTS}' + alpaca.account(
        "paper", "paper", 'cash = 1000\nquotes_every = "50ms"'
    )
    with Gateway(tmp_path, config, env=NO_KEYS | KEYS) as gateway:
        gateway.call("PUT", "/v1/quotes", {"BRK.B": "420"})
        resting = place(gateway, "paper", buy("BRK.B", quantity=1, limit_price=410))
        eventually(lambda: status(gateway, resting) == "filled")


def test_a_restored_account_lists_the_orders_that_its_backup_missed(tmp_path, alpaca):
    with Gateway(tmp_path, INSTRUMENTS + alpaca.account(), env=NO_KEYS | KEYS) as gateway:
        assert "restore" not in eventually(lambda: (it := gateway.get("/v1/accounts/main/broker"))["opened"] and it)
        assert ordergate("backup", tmp_path / "backup.db", "--db", tmp_path / gateway.db).exit_code == 0
        bought = place(gateway, "main", buy("SPY", quantity=1))
        eventually(lambda: status(gateway, bought) == "filled")
        gateway.kill()
        gateway.db = "backup.db"
        gateway.start()
        missed = eventually(lambda: gateway.get("/v1/accounts/main/broker")["restore"]["missed"])
        assert [(it["id"], it["filled_quantity"]) for it in missed] == [(bought, "1")]


def test_only_serving_needs_the_keys(tmp_path, alpaca, monkeypatch):
    (tmp_path / "gateway.toml").write_text(INSTRUMENTS + alpaca.account())
    config, db = ("--config", tmp_path / "gateway.toml"), ("--db", tmp_path / "gateway.db")
    argv = [ORDERGATE, "serve", *config, *db, "--port", "0"]
    refused = subprocess.run(argv, env=NO_KEYS, capture_output=True, text=True, timeout=60)
    assert (refused.returncode, alpaca.calls) == (2, [])
    assert "accounts.main: the environment variable APCA_API_KEY_ID is not set" in refused.stderr
    for variable in KEYS:
        monkeypatch.delenv(variable, raising=False)
    (response := tmp_path / "response.json").write_bytes(batch(buy("SPY", quantity=1)))
    # The account's executor would be fixed by now, had the refused start stored it.
    with Gateway(tmp_path, INSTRUMENTS + "[accounts.main]\ncash = 5") as gateway:
        assert gateway.get("/v1/accounts/main/portfolio")["cash"] == "5"
    (tmp_path / "gateway.toml").write_text(INSTRUMENTS + alpaca.account())
    assert ordergate("check", response, *config).exit_code == ordergate("replay", *config, *db).exit_code == 0


def test_a_reload_reaches_the_adapter_before_the_next_order(tmp_path, alpaca):
    with Alpaca() as other, Gateway(tmp_path, INSTRUMENTS + alpaca.account(), env=NO_KEYS | KEYS) as gateway:

        def reload(settings):
            gateway.config.write_text(INSTRUMENTS + other.account(settings=settings))
            assert gateway.call("POST", "/v1/policy/reload").status == 200

        def shows(line):
            return line in gateway.call("GET", "/metrics").body

        eventually(lambda: gateway.get("/v1/quotes"))
        reload("")
        bought = place(gateway, "main", buy("SPY", quantity=1))
        eventually(lambda: status(gateway, bought) == "filled")
        assert (len(alpaca.posts), len(other.posts)) == (0, 1)
        assert shows('ordergate_drift_differences{account="main"} 0') and shows('_broker_failing{account="main"} 0')

        # Only a new adapter reads the rules again this soon.
        other.cash += 100
        for _ in range(5):
            other.fail_next_get("/v2/assets/SPY", (500, {}))
        reload('broker_timeout = "5s"\nreconcile_every = "200ms"')
        eventually(lambda: shows('ordergate_broker_failing{account="main"} 1'))
        eventually(lambda: shows('ordergate_drift_differences{account="main"} 1'))


def test_a_paper_account_gets_a_quote_from_its_feed_for_an_unlisted_ticker_that_it_names(tmp_path):
    with Alpaca() as alpaca:
        alpaca.prices["NVDA"] = Decimal(99), Decimal(100)
        config = 'unlisted_step = "1"\n' + alpaca.account("paper", "paper", 'cash = 1000\nquotes_every = "1h"')
        with Gateway(tmp_path, config, env=NO_KEYS | KEYS) as gateway:
            (dry,) = gateway.submit(buy("NVDA", notional=500), query="?dry_run=true")["verdicts"]
            alpaca.prices["NVDA"] = Decimal(124), Decimal(125)
            real, unknown = gateway.submit(buy("NVDA", notional=500), buy("NOPE", notional=100))["verdicts"]
        assert (dry["order"]["quantity"], real["order"]["filled_quantity"], unknown["code"]) == ("5", "4", "no_quote")
        assert alpaca.posts == []


@pytest.mark.parametrize(("kind", "store"), [(Alpaca, "sqlite"), (Binance, "postgres")])
def test_a_bot_reprices_rebalances_and_trails_through_a_kill(tmp_path, request, kind, store):
    pytest.importorskip("ccxt")
    db = str(tmp_path / "gateway.db") if store == "sqlite" else request.getfixturevalue("postgres_url")
    cancel, bid = {"ticker": "BTC-USD", "action": "cancel"}, buy("BTC-USD", quantity="1.5", limit_price=48000)
    with kind() as venue:
        config = INSTRUMENTS + venue.account(settings='quotes_every = "0.2s"')
        with Gateway(tmp_path, config, db, env=NO_KEYS | KEYS) as gateway:

            def send(*actions):
                return gateway.submit(*actions, account="main", key=uuid4().hex)["verdicts"]

            def portfolio():
                return gateway.get("/v1/accounts/main/portfolio")

            old = place(gateway, "main", bid)
            eventually(lambda: status(gateway, old) == "open")
            # The stand-in has the cash for only one of the two.
            new = send(cancel, bid | {"limit_price": 48500})[1]["order"]["id"]
            eventually(lambda: status(gateway, new) == "open")
            assert [it.is_open for it in venue.orders] == [False, True]

            with venue.lock:
                venue.fill(venue.orders[1], Decimal("1.5"), Decimal(48500))
            late = send(cancel, bid | {"limit_price": 49000})[1]
            eventually(lambda: status(gateway, new) == "filled")
            assert late.get("code") == "not_replaced" or status(gateway, late["order"]["id"]) == "cancelled"

            half = {"ticker": "BTC-USD", "action": "rebalance", "target_pct": 50}
            sold = send(half)[0]["order"]["id"]
            assert "order" not in send(half)[0]
            eventually(lambda: status(gateway, sold) == "filled")
            assert abs(venue.positions["BTC/USD"] * 50000 - venue.cash) < 1

            send({"ticker": "BTC-USD", "action": "set_exits", "trailing_stop": "5%"})
            venue.prices["BTC/USD"] = Decimal(60000), Decimal(60001)
            eventually(lambda: portfolio()["exits"][0]["peak"] == "60000")
            gateway.kill()
            venue.prices["BTC/USD"] = Decimal(57000), Decimal(57001)
            gateway.start()
            eventually(lambda: not portfolio()["exits"])
            assert [it.side for it in venue.orders] == ["buy", "buy", "sell", "sell"]
            assert venue.positions["BTC/USD"] < Decimal("0.0001")
    for command in ["audit", "verify"], ["replay"], ["replay", "--config", gateway.config, "--json"]:
        result = ordergate(*command, "--db", db)
        assert result.exit_code == 0, result.output
    assert '"changed":0' in result.stdout


def test_at_alpaca_a_rebalance_buys_with_what_it_sold(tmp_path, alpaca):
    with Gateway(tmp_path, INSTRUMENTS + alpaca.account(), env=NO_KEYS | KEYS) as gateway:
        first = place(gateway, "main", buy("SPY", quantity=1))
        eventually(lambda: status(gateway, first) == "filled")
        targets = {"SPY": 100, "BTC-USD": 0}
        actions = [{"ticker": ticker, "action": "rebalance", "target_pct": it} for ticker, it in targets.items()]
        bought, sold = (it["order"] for it in gateway.submit(*actions, account="main", key="k")["verdicts"])
        assert bought["funded_by"] == [sold["id"]]
        eventually(lambda: status(gateway, bought["id"]) == "filled")
        assert (alpaca.positions["BTC/USD"], 0 <= alpaca.cash < 1) == (0, True)
