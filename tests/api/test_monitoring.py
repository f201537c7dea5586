"""Metrics, logs and health."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.api.team import metric
from tests.harness import CONFIG, Gateway, batch, buy, sell

MIXED = (buy("SPY", pct=1), sell("GLD", pct=0), {"ticker": "TLT", "action": 'x"}\nforged 1'}, buy("SAN", pct=1))


def counts(gateway, account):
    return {
        (
            sample.name,
            *sorted(f"{key}={value}" for key, value in sample.labels.items() if key != "account"),
        ): sample.value
        for family in text_string_to_metric_families(gateway.get("/metrics"))
        for sample in family.samples
        if sample.labels.get("account") == account
    }


def test_metrics_count_each_verdict_once(gateway, account, decisions):
    for query in ("", "", "?dry_run=true"):
        gateway.submit(*MIXED, account=account, query=query, key="k")
        gateway.call("POST", decisions + query, "", {"Idempotency-Key": "empty"})
    expected = [
        ("ordergate_actions_total", "action=buy", "status=admitted"),
        ("ordergate_actions_total", "action=buy", "status=pending"),
        ("ordergate_actions_total", "action=sell", "status=rejected"),
        ("ordergate_actions_total", "action=unknown", "status=rejected"),
        ("ordergate_rejections_total", "action=sell", "code=pct_out_of_range"),
        ("ordergate_rejections_total", "action=unknown", "code=unknown_action"),
        ("ordergate_refusals_total", "code=empty_response"),
        ("ordergate_decisions_total", "status=partial"),
        ("ordergate_decisions_total", "status=refused"),
        ("ordergate_order_reports_total", "status=filled"),
    ]
    assert counts(gateway, account).items() >= dict.fromkeys(expected, 1).items()
    assert "forged" not in gateway.get("/metrics")


def test_checks_count_under_their_own_account(gateway):
    series = "ordergate_rejections_total", "action=sell", "code=size_missing"
    before = counts(gateway, "_check").get(series, 0)
    gateway.call("POST", "/v1/check", batch(sell("GLD")))
    assert counts(gateway, "_check")[series] == before + 1


def test_verdicts_count_under_their_callers_labels(gateway, account):
    gateway.submit(*MIXED, account=account, query="?bot=momentum&model=small")
    caller = {"account": account, "bot": "momentum", "model": "small", "prompt": "_none"}
    assert metric(gateway, "ordergate_caller_verdicts_total", **caller, status="rejected") == 2


def test_a_reload_starts_a_new_account_at_zero_and_keeps_the_counts(tmp_path):
    series = "ordergate_rejections_total", "action=sell", "code=size_missing"
    with Gateway(tmp_path) as gateway:
        assert (counts(gateway, "_check")[series], counts(gateway, "added")) == (0, {})
        gateway.submit(sell("GLD"))
        gateway.config.write_text(f"{CONFIG}\n[accounts.added]\n")
        assert gateway.call("POST", "/v1/policy/reload").status == 200
        assert (counts(gateway, "added")[series], counts(gateway, "paper")[series]) == (0, 1)


def test_each_rejection_is_one_log_line(gateway, account, decisions):
    decision, _ = (gateway.submit(*MIXED, account=account, key="k") for _ in range(2))
    refused = gateway.call("POST", decisions, "").body
    lines = [line for line in gateway.logs() if line.get("account") == account]
    assert [(line["event"], line["decision"], line["code"]) for line in lines] == [
        ("action_rejected", decision["id"], "pct_out_of_range"),
        ("action_rejected", decision["id"], "unknown_action"),
        ("response_refused", refused["id"], "empty_response"),
    ]
    assert lines[0].items() >= {"index": 1, "ticker": "GLD", "reason": "pct 0 outside (0, 100] on sell"}.items()


@pytest.mark.parametrize("method", ["GET", "HEAD"])
@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_health(gateway, method, path):
    assert gateway.call(method, path).status == 200
