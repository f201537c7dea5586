"""`ordergate doctor` against the stand-ins."""

import json
import os
import signal
import sqlite3
from contextlib import closing
from datetime import timedelta
from decimal import Decimal

import pytest

from tests.api.team import set_state
from tests.executors.alpaca import Alpaca
from tests.executors.conftest import alpaca, binance, keys, plugin  # noqa: F401
from tests.executors.perpetuals.bybit import Bybit
from tests.executors.standin import KEY, SECRET
from tests.harness import Gateway, buy
from tests.history.stores import ordergate

pytestmark = pytest.mark.usefixtures("keys")

CONFIG = "instruments.SPY = { step = 1, price = 500 }\n[accounts.paper]\ncash = 1000\n"
SPY, BTC = 'instruments.SPY.step = "0.01"\n', 'instruments.BTC-USD.step = "0.0001"\n'


@pytest.fixture
def doctor(tmp_path):
    """Gives the exit status, and the rows by account, ticker and check."""

    def doctor(config, *options, db="gateway.db"):
        (path := tmp_path / "doctor.toml").write_text(config)
        place = db if "://" in db else tmp_path / db
        result = ordergate("doctor", "--config", path, "--db", place, "--json", *options)
        assert KEY not in result.output
        assert SECRET not in result.output
        report = json.loads(result.stdout)
        assert report["ok"] == (result.exit_code == 0)
        assert all(it["fix"] for it in report["checks"] if it["status"] in ("warn", "fail"))
        return {" ".join(filter(None, (it["account"], it["ticker"], it["check"]))): it for it in report["checks"]}

    return doctor


def having(rows, status):
    return [name for name, it in rows.items() if it["status"] == status]


def test_a_sound_account_passes_and_nothing_is_written(doctor, alpaca, tmp_path):  # noqa: F811
    rows = doctor(SPY + BTC + alpaca.account(settings='exits_at = "broker"'))
    assert (having(rows, "fail"), having(rows, "warn")) == ([], ["main mode", "main SPY stops"])
    assert "least value of a buy 10" in rows["main BTC-USD listing"]["detail"]
    assert "a stop, with its take-profit, in steps of 1" in rows["main SPY stops"]["detail"]
    assert "the gateway holds take-profits" in rows["main BTC-USD stops"]["detail"]
    assert rows["main SPY quote"]["detail"].startswith("bid 499.99, ask 500.01")
    assert ({it.method for it in alpaca.calls}, [it.name for it in tmp_path.iterdir()]) == ({"GET"}, ["doctor.toml"])
    table = ordergate("doctor", "--config", tmp_path / "doctor.toml", "--db", tmp_path / "gateway.db").output
    assert "Fix: Set step = 1" in table


def test_it_only_reads_at_exchanges_too(doctor, binance):  # noqa: F811
    with Bybit() as bybit:
        listed = 'instruments.BTC-USD = { step = 1, currency = "USD" }\ninstruments.BTC-USDT.step = 1\n'
        rows = doctor(listed + binance.account() + bybit.account("perpetual"))
    assert having(rows, "fail") == []
    assert {"main BTC-USD quote", "perpetual BTC-USDT quote"} <= set(having(rows, "pass"))
    assert "main BTC-USDT listing" in having(rows, "warn")
    assert {it.method for it in (*binance.calls, *bybit.calls)} == {"GET"}


@pytest.mark.parametrize(
    ("fault", "check", "status", "words"),
    [
        ({"standing": {"trading_blocked": True}}, "main permissions", "fail", "blocked"),
        ({"standing": {"status": SECRET}}, "main permissions", "fail", "[key]"),
        ({"skew": timedelta(seconds=30)}, "main clock", "fail", "behind the broker"),
        ({"skew": timedelta(seconds=-60)}, "main clock", "fail", "ahead of the broker"),
        ({"assets": {"SPY": {"tradable": False}}}, "main SPY listing", "fail", "does not offer"),
        ({"quoted_at": "2026-01-02T15:00:00Z"}, "main SPY quote", "fail", "past max_quote_age"),
        ({"prices": {"SPY": (Decimal(400), Decimal(600))}}, "main SPY quote", "warn", "40.0% wide"),
        ({"prices": {"SPY": (Decimal(400), Decimal(0))}}, "main SPY quote", "warn", "ask none"),
        ({"prices": {"SPY": (Decimal(0), Decimal(0))}}, "main SPY quote", "fail", "there is none"),
        ({"cash": Decimal(0), "positions": {}}, "main credentials", "fail", "cash: 0"),
    ],
)
def test_each_fault_is_named(doctor, alpaca, fault, check, status, words):  # noqa: F811
    vars(alpaca).update(fault)
    row = doctor(SPY + alpaca.account())[check]
    assert (row["status"], words in row["detail"]) == (status, True)


def test_a_live_account_and_a_limit_under_the_minimum_are_named(doctor, alpaca):  # noqa: F811
    rows = doctor(BTC + alpaca.account(settings="limits.max_order_notional = 5", table="live = true"))
    assert (rows["main mode"]["detail"][:4], having(rows, "fail")) == ("LIVE", ["main BTC-USD minimums"])


def test_one_failing_account_hides_no_other(doctor, alpaca, monkeypatch, plugin):  # noqa: F811
    monkeypatch.setenv("WRONG", "not-the-key")
    with Alpaca() as silent:
        for _ in range(3):
            silent.fail_next_get("/v2/account", "hang")
        accounts = (
            alpaca.account("unset", table='key_id_env = "NO_SUCH_VARIABLE"'),
            alpaca.account("wrong", table='key_id_env = "WRONG"'),
            silent.account("silent", settings='broker_timeout = "0.1s"'),
            '[accounts.acme]\nexecutor = "acme"\noptions.cash = "5"\n',
            alpaca.account(),
        )
        rows = doctor(BTC + "".join(accounts))
    assert {name.split()[0] for name in having(rows, "fail")} == {"unset", "wrong", "silent"}
    assert "NO_SUCH_VARIABLE" in rows["unset credentials"]["detail"]
    assert {"main BTC-USD quote", "acme BTC-USD quote"} <= set(having(rows, "pass"))


def test_a_calendar_that_ends_is_named(doctor, monkeypatch):
    monkeypatch.setattr("gateway.risk.limits.market.last_day", lambda _, now: now.date() - timedelta(days=1))
    assert having(doctor(f'{CONFIG}\n[limits]\ntrading_hours = "24/7"'), "fail") == ["calendar"]


def test_a_bad_file_or_store_fails_by_name(doctor, tmp_path):
    (tmp_path / "notes.db").write_text("not a database")
    assert having(doctor("accounts = 5"), "fail") == ["configuration"]
    assert having(doctor(CONFIG, db="notes.db"), "fail") == having(doctor(CONFIG, db="no/a.db"), "fail") == ["store"]


def test_an_empty_postgres_database_is_left_empty(doctor, postgres_url):
    assert [doctor(CONFIG, db=postgres_url)["store"]["status"] for _ in range(2)] == ["warn", "warn"]


def test_beside_a_server_and_after_it_the_store_is_read_and_not_changed(doctor, tmp_path):
    def contents():
        return {it.name: it.read_bytes() for it in tmp_path.glob("gateway.db*") if not it.name.endswith("-shm")}

    with Gateway(tmp_path, CONFIG) as gateway:
        gateway.submit(buy("SPY", quantity=1))
        # Or it would write its statistics meanwhile.
        gateway.process.send_signal(signal.SIGSTOP)
        os.waitpid(gateway.process.pid, os.WUNTRACED)
        before = contents()
        is_unchanged = (having(doctor(CONFIG), "fail"), contents()) == ([], before)
        gateway.process.send_signal(signal.SIGCONT)
        assert is_unchanged
        set_state(gateway, "accounts/paper", "halted")
        assert having(doctor(CONFIG), "fail") == ["halts"]
        gateway.process.terminate()
        gateway.process.wait()
    before = contents()
    changed = CONFIG.replace("[accounts.paper]\n", '[accounts.paper]\nkind = "margin"\n')
    assert ("cannot change" in doctor(changed)["store"]["detail"], contents()) == (True, before)


def test_a_store_that_is_only_newer_is_not_to_be_restored(doctor, tmp_path):
    with Gateway(tmp_path, CONFIG):
        pass
    with closing(sqlite3.connect(tmp_path / "gateway.db", isolation_level=None)) as store:
        store.execute("INSERT INTO migrations VALUES (999)")
    row = doctor(CONFIG)["store"]
    assert (row["status"], row["fix"]) == ("fail", "Upgrade ordergate.")


def test_a_file_that_a_later_one_replaced_on_postgres_fails_as_serve_would(doctor, tmp_path, postgres_url):
    later = CONFIG + "limits.max_order_notional = 5"
    for config in (CONFIG, later):
        with Gateway(tmp_path, config, db=postgres_url):
            pass
    assert having(doctor(later, db=postgres_url), "fail") == []
    assert "--roll-back" in doctor(CONFIG, db=postgres_url)["store"]["fix"]


def test_a_models_missing_key_fails_as_serve_would(doctor, alpaca, monkeypatch):  # noqa: F811
    config = f'{CONFIG}[model]\nbase_url = "{alpaca.url}"\nname = "any"\napi_key_env = "MODEL_KEY"'
    assert "MODEL_KEY" in doctor(config)["model"]["detail"]
    monkeypatch.setenv("MODEL_KEY", KEY)
    assert (having(doctor(config), "fail"), alpaca.calls) == ([], [])


def test_an_account_in_pounds_that_one_in_pence_shuts_out_is_told(doctor):
    listed = 'instruments.VOD = { step = 1, price = 72, currency = "GBp" }\ninstruments.A = { step = 1, price = 1 }\n'
    rows = doctor(listed + 'accounts.isa.currency = "GBP"\naccounts.other.currency = "GBX"')
    assert (rows["isa instruments"]["status"], "other instruments" in rows) == ("warn", False)


def test_a_limit_set_over_http_that_the_file_would_drop_is_named(doctor, tmp_path):
    with Gateway(tmp_path, f'groups.index = ["SPY"]\n{CONFIG}') as gateway:
        gateway.call("PUT", "/v1/accounts/paper/limits", {"max_group_pct": {"index": 5}})
        assert "max_group_pct" in doctor(CONFIG)["store"]["detail"]
