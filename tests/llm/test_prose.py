"""An account with `prose = "refuse"`, on every way in to a real server."""

import json

import pytest

import ordergate
from tests.cli.test_check import run
from tests.harness import CONFIG, Gateway, buy
from tests.llm.scripted import calls, says

ACCOUNT = '\n[accounts.strict]\ncash = "100000"\nprose = "refuse"\n'
STRICT = "/v1/accounts/strict"
PLAN = json.dumps({"actions": [buy("SPY", pct=10)]})
IN_PROSE = f"Here is my decision: {PLAN}"
ASKING = {"messages": [{"role": "user", "content": "Trade."}]}
ONE_CALL = ASKING | {"budget": {"max_calls": 1}}


@pytest.fixture(scope="module")
def gateway(model, tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("prose"), CONFIG + ACCOUNT + model.config()) as gateway:
        yield gateway


@pytest.mark.parametrize(
    "path", [f"{STRICT}/decisions", f"{STRICT}/decisions?dry_run=true", "/v1/check?account=strict"]
)
def test_a_response(gateway, path):
    assert gateway.call("POST", path, IN_PROSE).body["code"] == "prose_refused"
    assert gateway.call("POST", path, PLAN).body["status"] == "admitted"
    assert gateway.call("POST", path.replace("strict", "paper"), IN_PROSE).body["status"] == "admitted"


def test_the_loop_asks_again_and_reads_no_repair_in_prose(gateway, model):
    model.script(says(IN_PROSE), says(PLAN))
    proposed = gateway.call("POST", f"{STRICT}/proposals", ASKING).body
    assert (proposed["status"], proposed["loop"]["attempts"]) == ("admitted", 2)
    model.script(says(PLAN.replace("10", "0")), says(IN_PROSE))
    proposed = gateway.call("POST", f"{STRICT}/proposals", ASKING | {"budget": {"max_calls": 2}}).body
    assert proposed["status"] == "rejected"


def test_chat(gateway, model):
    model.script(says(IN_PROSE))
    assert gateway.call("POST", f"{STRICT}/chat/completions", ONE_CALL).body["error"]["code"] == "prose_refused"
    model.script(calls(("submit_actions", {"orders": [buy("SPY", pct=10)]})))
    (choice,) = gateway.call("POST", f"{STRICT}/chat/completions", ONE_CALL).body["choices"]
    assert json.loads(choice["message"]["tool_calls"][0]["function"]["arguments"]) == {"orders": [buy("SPY", pct=10)]}


def test_a_summary_of_orders_that_were_carried_out_is_not_asked_for_again(gateway, model):
    model.script(says(f"I bought: {PLAN}"), says(PLAN))
    messages = [*ASKING["messages"], {"role": "tool", "tool_call_id": "c1", "content": "filled"}]
    tools = [{"type": "function", "function": {"name": "submit_actions"}}]
    reply = gateway.call("POST", f"{STRICT}/chat/completions", {"messages": messages, "tools": tools})
    assert (reply.status, model.steps) == (422, ["generate"])


def test_in_python():
    assert ordergate.check(IN_PROSE, prose="refuse").code == "prose_refused"
    assert ordergate.check(IN_PROSE, prose="refuse", dialect="nofx").code == "prose_refused"
    assert ordergate.check(PLAN, prose="refuse").status == ordergate.check(IN_PROSE).status == "admitted"
    with pytest.raises(ValueError, match='"read" or "refuse"'):
        ordergate.check(PLAN, prose="never")


def test_on_the_command_line(tmp_path):
    config = tmp_path / "gateway.toml"
    config.write_text(CONFIG + ACCOUNT)
    for options in (["--prose", "refuse"], ["--config", config, "--account", "strict"]):
        assert "prose_refused" in run("check", "-", *options, body=IN_PROSE).output
        assert run("check", "-", *options, body=PLAN).exit_code == 0
    assert run("check", "-", "--config", config, "--account", "paper", body=IN_PROSE).exit_code == 0
    for misuse in (["--account", "strict"], ["--config", config, "--account", "other"]):
        assert run("check", "-", *misuse, body=PLAN).exit_code == 2
