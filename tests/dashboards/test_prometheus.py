"""A real Prometheus scrapes a real gateway, and answers the queries that Grafana would send."""

import http.client
import json
import math
import re
import shutil
import subprocess
import time
from contextlib import closing, contextmanager
from urllib.parse import urlencode

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from gateway.monitoring.model_metrics import ModelMetrics
from tests.api.team import ACCOUNTS, TOKENS, acting_as, entries
from tests.dashboards.shipped import ALERTS, DASHBOARD, FOLDER, PANELS, QUERIES, promtool, read_yaml
from tests.harness import DECISIONS, Gateway, batch, buy, eventually, sell
from tests.llm.scripted import ScriptedModel
from tests.programs import program

LIMITS = """
[accounts.paper.limits]
max_order_notional = "1"
shadow = ["max_order_notional"]
max_drawdown_pct = "5"
max_quote_age = "1h"
trading_hours = "24/7"

[accounts.perps]
kind = "perpetual"
cash = "10000"
positions.SPY = { quantity = "-10", avg_price = "500", leverage = 5 }
"""
OF_MARGIN = "Leverage", "Maintenance margin, of equity", "Distance to liquidation", "Financing paid", "Liquidations"
FIRST_REJECTION = 'rate(ordergate_rejections_total{account="other", action="sell", code="size_missing"}[1m])'


class Prometheus:
    def __init__(self, address):
        self.address = address

    def api(self, path, **parameters):
        with closing(http.client.HTTPConnection(self.address, timeout=30)) as connection:
            connection.request("GET", f"/api/v1/{path}?{urlencode(parameters)}")
            response = connection.getresponse()
            body = response.read()
        assert response.status == 200, body
        return json.loads(body)["data"]

    def values(self, query):
        return [float(series["value"][1]) for series in self.api("query", query=query)["result"]]

    def await_scrapes(self):
        """Two more: the first may have been under way already."""
        count = "count_over_time(ordergate_policy_revision[1h])"
        before = sum(self.values(count))
        eventually(lambda: sum(self.values(count)) >= before + 2, seconds=60)

    def panel_series(self, target, account):
        """The labels and last number of each series that has one."""
        query = target["expr"].replace("$account", account)
        query = query.replace("$__rate_interval", "1m").replace("$__range", "1h").replace("$__interval", "1s")
        if target["instant"]:
            found = [(it["metric"], it["value"]) for it in self.api("query", query=query)["result"]]
        else:
            now = time.time()
            result = self.api("query_range", query=query, start=now - 10, end=now, step=1)["result"]
            found = [(it["metric"], it["values"][-1]) for it in result]
        return [(labels, float(value)) for labels, (_, value) in found if math.isfinite(float(value))]


@contextmanager
def scraping(gateway, folder):
    config = read_yaml("prometheus/prometheus.yml")
    (job,) = config["scrape_configs"]
    job["static_configs"][0]["targets"] = [gateway.url.removeprefix("http://")]
    config["global"] = dict.fromkeys(config["global"], "500ms")
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    (folder / job["authorization"]["credentials_file"]).write_text(TOKENS["viewer"] + "\n")
    shutil.copy(FOLDER / "prometheus/alerts.yml", folder)
    flags = "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"
    log = folder / "log"
    with log.open("wb") as output:
        process = subprocess.Popen([program("prometheus", "prometheus"), *flags], cwd=folder, stderr=output)
    try:
        eventually(lambda: "ready to receive web requests" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield Prometheus(eventually(lambda: re.search(r'Listening on".* address=(\S+)', log.read_text()))[1])
    finally:
        process.kill()
        process.wait()


def trade(gateway):
    actions = buy("SPY", pct=1), sell("GLD", pct=0), buy("SAN", pct=1), buy("QQQ", quantity=1, limit_price=1)
    acting_as(gateway, "bot").submit(*actions, query="?model=small&prompt=v2")
    assert gateway.call("POST", f"{DECISIONS}?model=small&prompt=v2", "I would rather not.").status == 422
    assert gateway.call("POST", "/v1/check", batch(sell("GLD", pct=5))).status == 200


def stall_a_strategy(gateway):
    entry = {"left": "close", "op": ">", "right": 1}
    rule = {"name": "idle", "ticker": "SPY", "timeframe": "5m", "direction": "long", "entry": entry, "stop_loss": "1%"}
    bars = "time,open,high,low,close\n2024-01-02T15:00:00Z,1,1,1,1\n"
    assert acting_as(gateway, "operator").call("PUT", "/v1/bars/SPY?timeframe=5m", bars).status == 200
    id = gateway.call("POST", "/v1/accounts/paper/strategies", rule | {"size": {"quantity": 1}}).body["id"]
    assert gateway.call("POST", f"/v1/strategies/{id}/activate").status == 200


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with (
        ScriptedModel() as model,
        Gateway(tmp_path_factory.mktemp("gateway"), ACCOUNTS + LIMITS + entries() + model.config()) as running,
    ):
        yield running


@pytest.fixture(scope="module")
def prometheus(gateway, tmp_path_factory):
    """It has seen `paper` trade, be rejected and trip its breaker. `other` has done nothing."""
    with scraping(gateway, tmp_path_factory.mktemp("prometheus")) as running:
        trade(gateway)
        stall_a_strategy(gateway)
        running.await_scrapes()
        trade(gateway)
        assert acting_as(gateway, "feed").call("PUT", "/v1/quotes", {"GLD": "100"}).status == 200
        running.await_scrapes()
        yield running


@pytest.fixture
def exposition(gateway, prometheus):
    return acting_as(gateway, "viewer").get("/metrics")


def panel(prometheus, title, account=".+"):
    (target,) = next(it for it in PANELS if it["title"] == title)["targets"]
    return prometheus.panel_series(target, account)


@pytest.mark.parametrize("shown", PANELS, ids=lambda it: it["title"])
def test_every_panel_has_data_and_the_labels_of_its_legend(prometheus, shown):
    name = "perps" if shown["title"] in OF_MARGIN else "paper"
    for target in shown["targets"]:
        for account in (DASHBOARD["templating"]["list"][1]["allValue"], name, f"({name}|_check)"):
            series = prometheus.panel_series(target, account)
            assert series, (account, target["expr"])
            assert all(labels.keys() >= set(re.findall(r"{{(\w+)}}", target["legendFormat"])) for labels, _ in series)


def test_the_account_variable_lists_every_account(prometheus):
    (variable,) = (it for it in DASHBOARD["templating"]["list"] if it["type"] == "query")
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert prometheus.api(f"label/{label}/values", **{"match[]": metric}) == ["_check", "other", "paper", "perps"]


def test_panels_follow_the_account_variable(prometheus):
    for title, figure in {"Accounts stopped": 1, "Open questions": 2, "Stalled strategies": 1}.items():
        assert panel(prometheus, title, "paper") == [({}, figure)]
        assert panel(prometheus, title, "other") == [({}, 0)]


def test_a_new_caller_counts_from_its_first_verdict(prometheus):
    caller = {"account": "paper", "bot": "bot", "model": "small", "prompt": "v2"}
    rows = panel(prometheus, "Most rejected callers", "paper")
    assert (caller | {"status": "rejected"}, 2) in rows
    assert (caller | {"status": "refused"}, 2) in rows


def test_the_scorecards_panels_agree_with_the_api(gateway, prometheus):
    def columns(title):
        shown = next(it for it in PANELS if it["title"] == title)
        names = shown["transformations"][-1]["options"]["renameByName"]
        return {names[f"Value #{it['refId']}"]: prometheus.panel_series(it, "paper")[0][1] for it in shown["targets"]}

    for by in ("model", "prompt", "bot", "account"):
        (row,) = acting_as(gateway, "insider").get(f"/v1/scorecard?by={by}")["rows"]
        shown, shares = columns(f"By {by}"), {name: it["pct"] / 100 for name, it in row["shares"].items()}
        assert {name: shown[name] for name in shares} == pytest.approx(shares, abs=1e-5)
        assert shown["decisions"] == row["decisions"] == 4
    # 100 GLD fell by 100 each, out of 150,000.
    assert (shown["return"], float(row["return_pct"]) / 100) == pytest.approx((-1 / 15, -1 / 15), abs=1e-5)


def test_the_first_rejection_shows_in_rate(gateway, prometheus):
    assert prometheus.values(FIRST_REJECTION) == [0]
    acting_as(gateway, "stranger").submit(sell("GLD"), account="other")
    eventually(lambda: prometheus.values(FIRST_REJECTION)[0] > 0)


def test_alerts_fire_on_the_real_series(prometheus):
    def firing():
        return set(prometheus.api("label/alertname/values", **{"match[]": 'ALERTS{account="paper"}'}))

    expected = "DegenerateSells", "BreakerTripped", "StaleQuotes", "BarsStopped"
    eventually(lambda: firing() >= {f"Ordergate{name}" for name in expected})


def test_the_exposition_passes_the_linter(exposition):
    assert promtool("check", "metrics", stdin=exposition) == ""


def test_queries_name_only_metrics_and_values_that_exist(exposition):
    samples = [sample for family in text_string_to_metric_families(exposition) for sample in family.samples]
    for name, matchers in re.findall(r"(ordergate_\w+)(?:{([^}]*)})?", "\n".join(QUERIES)):
        series = [sample.labels for sample in samples if sample.name == name]
        assert series, name
        for label, values in re.findall(r'(\w+)(?:=~|!=|=)"([\w|]+)"', matchers):
            # No account here has a quarantine.
            assert set(values.split("|")) - {"quarantine"} <= {labels[label] for labels in series}, name


def test_the_manual_lists_every_metric_and_alert(exposition):
    manual = (FOLDER.parent / "docs/monitoring.md").read_text()
    with_a_model = {f"{family.name}_total" for family in ModelMetrics().families()}
    exposed = set(re.findall(r"# TYPE (ordergate_\w+)", exposition))
    assert set(re.findall(r"`(ordergate_\w+)`", manual)) == exposed | with_a_model
    assert set(re.findall(r"`(Ordergate\w+)`", manual)) == {rule["alert"] for rule in ALERTS}
