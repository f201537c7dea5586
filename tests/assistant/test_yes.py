"""A yes confirms only what was shown, through a real server."""

import json
import socket
from decimal import Decimal

import msgspec
import pytest
from click.testing import CliRunner

from contracts.problems import Problem
from gateway.assistant.effects import Actor, execute_draft, preview_draft
from gateway.assistant.grammar.meaning import Vocabulary
from gateway.assistant.interpretation import parse_message
from gateway.assistant.state import Conversation
from gateway.assistant.state_machine import TurnContext, take_turn
from gateway.cli.main import main
from tests.api.team import metric
from tests.assistant.conversation import Chat, filled, with_accounts
from tests.clients.relay import LOSE_REPLY, Relay
from tests.harness import CONFIG, MONDAY, Core, Gateway, buy, eventually, outcomes, sell

ACCOUNTS = 26
_unused = (f"a{n}" for n in range(ACCOUNTS))


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("yes"), with_accounts(ACCOUNTS)) as running:
        yield running


@pytest.fixture
def say(gateway):
    quote(gateway, SPY="500", GLD="200")
    return Chat(gateway, next(_unused))


def quote(gateway, **prices):
    assert gateway.call("PUT", "/v1/quotes", prices).status == 200


def trade(say, action):
    assert outcomes(say.gateway.submit(action, account=say.account)) == ["admitted"]


def test_the_read_back_states_the_most_that_a_yes_trades(say):
    reply = say("sell half my GLD")["reply"]
    assert "(at most 50, worth up to 10050 USD)" in reply
    assert "a rise of 0.5%" in reply


@pytest.mark.parametrize(("meanwhile", "sold"), [(buy("GLD", quantity=100), "50"), (sell("GLD", quantity=60), "20")])
def test_a_position_that_moved_never_sells_more_than_was_shown(say, meanwhile, sold):
    say("sell half my GLD")
    trade(say, meanwhile)
    assert filled(say("yes")) == [("sell", "GLD", sold)]


def test_a_price_that_fell_sells_no_more_shares_than_were_shown(say):
    say("sell $10000 of GLD")
    quote(say.gateway, GLD="150")
    assert filled(say("yes")) == [("sell", "GLD", "50")]


@pytest.mark.parametrize(
    ("price", "outcome"), [("500.01", "admitted"), ("502.50", "admitted"), ("503", "not_as_shown")]
)
def test_a_rise_trades_only_within_the_tolerance(say, price, outcome):
    say("buy 20 SPY")
    quote(say.gateway, SPY=price)
    assert outcomes(say("yes")["decision"]) == [outcome]
    assert Decimal(say.get("portfolio")["cash"]) >= 100_000 - 10_050


def test_an_order_that_was_shown_as_rejected_does_not_trade(say):
    assert "rejected, since the account holds no SPY" in say("sell all my SPY")["reply"]
    trade(say, buy("SPY", quantity=10))
    assert outcomes(say("yes")["decision"]) == ["not_as_shown"]


def test_a_lost_read_back_with_larger_figures_is_not_confirmed(say):
    shown = say("sell half my GLD")["draft"]["id"]
    assert say("what is my cash?")["draft"]["id"] == shown
    trade(say, buy("GLD", quantity=100))
    say("what is my cash?")
    again = say("yes", draft=shown)
    assert "decision" not in again and "sell 100 GLD" in again["reply"]
    assert filled(say("yes", draft=again["draft"]["id"])) == [("sell", "GLD", "100")]


def test_a_speaker_who_saw_no_draft_confirms_none_but_can_always_pause(say):
    say("sell all my GLD")
    assert "has not been shown" in say("yes", draft="none")["reply"]
    assert say.decisions() == []
    say("pause")
    say("yes", draft="none")
    assert say.get("state")["state"] == "halted"


def test_a_yes_without_a_pin_confirms_no_draft_whose_caller_hung_up(say):
    def times_answered():
        route = "/v1/accounts/{account}/messages"
        return metric(say.gateway, "ordergate_request_duration_seconds_count", route=route)

    say("help")
    before = times_answered()
    body = json.dumps({"conversation": say.name, "text": "sell all my GLD"})
    host = say.gateway.url.removeprefix("http://")
    head = f"POST /v1/accounts/{say.account}/messages HTTP/1.1\r\nHost: {host}\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection(host.split(":")) as connection:
        connection.sendall((head + body).encode(), socket.MSG_MORE)  # It arrives together with the hang-up.
    eventually(lambda: times_answered() > before)
    assert "Sell GLD, 100%" in say("yes")["reply"]
    assert say.decisions() == []
    assert filled(say("yes")) == [("sell", "GLD", "100")]


@pytest.mark.parametrize("earlier", [None, "help", "buy 1 SPY"])
def test_the_command_line_confirms_no_draft_whose_reply_was_lost(say, tmp_path, earlier):
    def run(text):
        argv = ["say", text, "--account", say.account, "--conversation", say.name, "--url", relay.url]
        return CliRunner().invoke(main, argv, env={"ORDERGATE_TOKEN": None, "XDG_CONFIG_HOME": str(tmp_path)})

    with Relay(say.gateway) as relay:
        if earlier:
            run(earlier)
        relay.faults.append(LOSE_REPLY)
        assert run("sell all my GLD").exit_code == 1
        assert "Sell GLD, 100%" in run("yes").stdout
        assert say.decisions() == []
        assert "sell 100 GLD at 200: filled" in run("yes").stdout


def test_a_limit_that_changed_meanwhile_is_read_back_again(say):
    route = f"/v1/accounts/{say.account}/limits"
    say.gateway.call("PUT", route, {"max_position_pct": 50})
    assert "goes from 50 to 20" in say("buy 1 SPY and cap positions at 20%")["reply"]
    say.gateway.call("PUT", route, {"max_position_pct": 10})
    assert "goes from 10 to 20" in say("yes")["reply"]
    assert (say.get("limits")["max_position_pct"], say.decisions()) == ("10", [])
    say("yes")
    assert say.get("limits")["max_position_pct"] == "20"


def turn_after(conversation, text):
    vocabulary = Vocabulary(frozenset({"SPY"}), MONDAY.date(), {}, frozenset())
    context = TurnContext(MONDAY, "operator", vocabulary, "fresh", Core().ledger.policy.question_ttl, None, ())
    return take_turn(conversation, parse_message(conversation, text, vocabulary), context)


def test_the_commit_itself_refuses_a_limit_that_changed():
    core, actor = Core(), Actor("paper", "me", None, lambda policy: policy)
    drafted = turn_after(Conversation(), "cap positions at 20%").conversation
    draft = drafted.showing(preview_draft(core.ledger, core.now, drafted.draft, actor).figures, "shown").draft
    core.configure(CONFIG + "\n[limits]\nmax_position_pct = 10\n")
    with pytest.raises(Problem, match="limits in force have changed"):
        core.run(execute_draft, draft, actor)


def test_a_draft_that_was_stored_without_figures_is_read_back_first():
    stored = msgspec.to_builtins(turn_after(Conversation(), "buy 1 SPY").conversation)
    del stored["plan"]["figures"]
    turn = turn_after(msgspec.json.decode(json.dumps(stored), type=Conversation), "yes")
    assert (turn.effect, turn.shown.items[0].ticker) == (None, "SPY")


def test_tighten_only_is_set_and_lifted_in_words(say):
    def move(stop):
        return outcomes(
            say.gateway.submit({"ticker": "GLD", "action": "set_exits", "stop_loss": stop}, account=say.account)
        )

    assert "tighten_only goes from off to on" in say("turn on tighten-only")["reply"]
    say("yes")
    assert move(190) + move(185) == ["admitted", "tighten_only"]
    assert "tighten_only goes from on to off" in say("set tighten_only to false")["reply"]
    say("yes")
    assert move(185) == ["admitted"]
