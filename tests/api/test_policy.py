"""Changing the policy and the tokens of a running gateway."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.api.team import ACCOUNTS, MEMBERS, acting_as, entries, metric, set_state
from tests.harness import Gateway, buy, eventually, outcomes
from tests.history.stores import ordergate

LIMITS, RELOAD = "/v1/accounts/paper/limits", "/v1/policy/reload"
ORDER = buy("SPY", notional=1000)
EVERY_KIND_OF_VALUE = """
[groups]
funds = ["SPY", "QQQ"]
[limits]
max_order_notional = 1e6
min_hold = "36h"
duplicate_window = "250ms"
trading_hours = "24/7"
restricted = ["TLT", "IWM"]
max_group_pct.funds = 12.5
max_total_exposure."*" = 0
quarantine = { rejections = 3, window = "1w" }
rules.mine = "mine:never"
shadow = ["mine"]
tickers.SPY.max_position_pct = 0
[accounts.paper.limits]
shadow = []
"""


def capped(amount):
    return f"{ACCOUNTS}[limits]\nmax_order_notional = {amount}\n"


def events(gateway, name):
    return [line for line in gateway.logs() if line["event"] == name]


def test_a_reload_applies_whole_or_not_at_all(tmp_path):
    with Gateway(tmp_path, capped(1000) + entries()) as gateway:
        acting_as(gateway, "bot").submit(buy("SPY", quantity=1, limit_price=1))
        acting_as(gateway, "operator")
        for text, advice in {
            capped("'x'") + entries("bot"): "max_order_notional: must be",
            capped(1).replace('executor = "paper"', 'currency = "EUR"') + entries("bot"): "cannot change",
            capped(1): "no tokens left",
            "": "no tokens left",
        }.items():
            gateway.config.write_text(text)
            status, problem, _ = gateway.call("POST", RELOAD)
            assert (status, problem["code"]) == (400, "invalid_policy") and advice in problem["detail"]
            decision = acting_as(gateway, "bot").submit(ORDER)
            assert (decision["revision"], outcomes(decision)) == (1, ["admitted"])
            acting_as(gateway, "operator")
        gateway.config.write_text(capped(999) + entries("bot"))
        assert gateway.call("POST", RELOAD).body == {"revision": 2, "changed": True}
        decision = gateway.submit(ORDER)
        assert (decision["revision"], outcomes(decision)) == (2, ["max_order_notional"])
        assert set_state(gateway, "bots/bot", "halted").status == 200
        assert gateway.get("/v1/accounts/paper/orders")["orders"][-1]["status"] == "cancelled"
        assert acting_as(gateway, "bot").call("GET", "/v1/whoami").status == 401


def test_sighup_reloads_and_an_edit_alone_does_not(tmp_path):
    with Gateway(tmp_path, capped(1000)) as gateway:
        gateway.config.write_text("[limits")
        gateway.process.send_signal(signal.SIGHUP)
        assert "not valid TOML" in eventually(lambda: events(gateway, "reload_refused"))[0]["reason"]
        gateway.config.write_text(capped(999) + entries())
        assert outcomes(gateway.submit(ORDER)) == ["admitted"]
        gateway.process.send_signal(signal.SIGHUP)
        assert eventually(lambda: events(gateway, "reloaded"))[0]["tokens"] == sorted(MEMBERS)
        assert gateway.call("GET", "/v1/whoami").status == 401
        assert outcomes(acting_as(gateway, "bot").submit(ORDER)) == ["max_order_notional"]


def test_the_latest_change_wins_and_each_has_its_author(tmp_path):
    with Gateway(tmp_path, capped(1000) + entries()) as gateway:
        assert acting_as(gateway, "second").call("PUT", LIMITS, {"max_order_notional": 5}).body["revision"] == 2
    with Gateway(tmp_path, "# Only a comment is new.\n" + capped(1000) + entries()) as gateway:
        assert acting_as(gateway, "operator").call("POST", RELOAD).body["changed"] is False
        assert gateway.get(LIMITS) == {"max_order_notional": "5"}
        gateway.config.write_text(capped(2000) + entries())
        assert "max_order_notional" in gateway.call("POST", f"{RELOAD}?file_only=true").body["warnings"][0]
        assert gateway.get(LIMITS) == {}
        first = gateway.get("/v1/policy/revisions?limit=2")
        revisions = first["revisions"] + gateway.get(f"/v1/policy/revisions?before={first['next']}")["revisions"]
        expected = [(3, "operator", "file"), (2, "second", "http"), (1, "configuration file", "file")]
        assert [(it["revision"], it["author"], it["source"]) for it in revisions] == expected
        assert [(it["revision"], it["author"]) for it in events(gateway, "policy_changed")][::-1] == [
            it[:2] for it in expected
        ]
        record = gateway.get("/v1/policy/revisions/2")
        assert record.pop("policy")["accounts"]["paper"]["limits"] == {"max_order_notional": "5"}
        assert record == revisions[1]
        assert {gateway.call("GET", f"/v1/policy/revisions/{it}").status for it in (0, 4, "x", "9" * 30)} == {404}
        assert metric(gateway, "ordergate_policy_revision") == 3


def test_a_restart_keeps_what_an_edit_did_not_touch_and_warns(tmp_path):
    with Gateway(tmp_path, capped(1000)) as gateway:
        gateway.call("PUT", LIMITS, {"max_orders_per_day": 7})
    with Gateway(tmp_path, f'{capped(2000)}restricted = ["SYP"]') as gateway:
        assert gateway.get(LIMITS) == {"max_orders_per_day": 7}
        assert events(gateway, "policy_changes_kept")[0]["changes"] == ["accounts.paper.limits.max_orders_per_day = 7"]
        assert "SYP is not listed; did you mean SPY?" in events(gateway, "policy_warning")[0]["detail"]


def test_an_empty_file_is_refused_kept_or_forced(tmp_path):
    with Gateway(tmp_path) as gateway:
        gateway.submit(buy("SPY", quantity=1, stop_loss=480))
        gateway.config.write_text("")
        for method, path, body in (("POST", RELOAD, None), ("PUT", "/v1/policy", {})):
            status, problem, _ = gateway.call(method, path, body)
            assert (status, problem["code"]) == (409, "protection_at_stake") and "a stop on 1 SPY" in problem["detail"]
    with Gateway(tmp_path, "") as gateway:
        assert "a stop on 1 SPY" in events(gateway, "policy_warning")[0]["detail"]
        assert gateway.call("POST", RELOAD).body["changed"] is False
        gateway.call("PUT", "/v1/quotes", {"SPY": "470"})
        assert "SPY" not in gateway.get("/v1/accounts/paper/portfolio")["positions"]
        assert "Warning: accounts.paper is gone" in ordergate("reload", "--force", "--url", gateway.url).output
        assert gateway.get("/v1/accounts") == {"accounts": []}


def test_a_renamed_token_keeps_its_halt(tmp_path):
    with Gateway(tmp_path, ACCOUNTS + entries()) as gateway:
        set_state(acting_as(gateway, "operator"), "bots/bot", "halted")
        gateway.config.write_text(ACCOUNTS + entries().replace("[tokens.bot]", "[tokens.reborn]"))
        assert gateway.call("POST", RELOAD).status == 200
        assert acting_as(gateway, "bot").get("/v1/whoami")["name"] == "reborn"
        assert outcomes(gateway.submit(ORDER)) == ["halted"]


def test_a_policy_round_trips_and_names_only_the_files_rules(tmp_path):
    (tmp_path / "mine.py").write_text("def never(order): return 'never'\ndef other(order): pass")
    (tmp_path / "unnamed.py").write_text("open('imported', 'w')\ndef rule(order): pass")
    with Gateway(tmp_path, ACCOUNTS + EVERY_KIND_OF_VALUE) as gateway:
        policy = gateway.get("/v1/policy")
        assert gateway.call("PUT", "/v1/policy", policy).body == {"revision": 1, "changed": False}
        for function in ("mine:other", "unnamed:rule", f"{tmp_path}/unnamed.py:rule"):
            limits = {"rules": {"r": function}}
            for path, body in ((LIMITS, limits), ("/v1/policy", policy | {"limits": limits})):
                assert "file does not name" in gateway.call("PUT", path, body).body["detail"]
        assert not (tmp_path / "imported").exists()
        assert gateway.call("PUT", "/v1/policy", policy | {"limits": {"rules": {"r": "mine:never"}}}).body["changed"]
        assert outcomes(gateway.submit(ORDER)) == ["custom_rule"]


@pytest.mark.parametrize(
    ("path", "body", "advice"),
    [
        (LIMITS, {"max_order_notionl": 1}, "did you mean max_order_notional?"),
        (LIMITS, {"max_group_pct": {"none": 1}}, "there is no group none"),
        ("/v1/policy", {"tokens": {}}, "unknown key 'tokens'"),
        ("/v1/policy", {"accounts": {"paper": {"currency": "EUR"}}}, "cannot change"),
    ],
)
def test_an_invalid_change_is_refused(gateway, path, body, advice):
    before = gateway.get("/v1/policy/revisions?limit=1")
    status, problem, _ = gateway.call("PUT", path, body)
    assert status == 400 and advice in problem["detail"]
    assert gateway.get("/v1/policy/revisions?limit=1") == before


def test_simultaneous_changes_to_limits_are_all_kept(tmp_path):
    paths = [f"/v1/accounts/a{number}/limits" for number in range(20)]
    config = "".join(f"[accounts.a{number}]\n" for number in range(20))
    with Gateway(tmp_path, config) as gateway, ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda path: gateway.call("PUT", path, {"max_orders_per_day": 7}), paths))
        assert [gateway.get(path) for path in paths] == [{"max_orders_per_day": 7}] * 20


def test_without_a_file_there_is_nothing_to_reload(tmp_path):
    with Gateway(tmp_path, None) as gateway:
        assert "without --config" in gateway.call("POST", RELOAD).body["detail"]
