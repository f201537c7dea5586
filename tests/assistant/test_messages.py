"""Conversations with no model, through a real server."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.core.transaction import MOST_CONVERSATIONS
from tests.api.team import TOKENS, entries
from tests.assistant.conversation import Chat, filled, terms, whose, with_accounts
from tests.harness import CONFIG, ORDERGATE, Gateway, buy, outcomes, sell

ACCOUNTS = 60
_unused = (f"a{n}" for n in range(ACCOUNTS))


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    config = with_accounts(ACCOUNTS) + "[accounts.other]\n" + entries()
    with Gateway(tmp_path_factory.mktemp("messages"), config) as gateway:
        gateway.token = TOKENS["operator"]
        yield gateway


@pytest.fixture
def say(gateway):
    return Chat(gateway, next(_unused))


def test_orders_are_read_back_and_go_through_admission_only_once_confirmed(say):
    text = "sell half my GLD and put 10% into SPY, 2% stop"
    reply = say(text)
    assert terms(reply) == [sell("GLD", pct="50"), buy("SPY", pct="10", stop_loss="2%")]
    stated = [text[slice(*it["span"])] for it in reply["fields"] if it["provenance"] == "stated"]
    assert stated == ["GLD", "sell", "half", "SPY", "put", "10%", "2%"]
    assert whose(reply)["order_type"] == "defaulted"
    assert "sell 50 GLD at 200" in reply["reply"]
    assert say.decisions() == []

    done = say("yes", draft=reply["draft"]["id"])
    assert filled(done) == [("sell", "GLD", "50"), ("buy", "SPY", "20")]
    assert text in json.dumps(say.gateway.get(f"/v1/decisions/{done['decision']['id']}"))
    assert "carried out already" in say("yes")["reply"]
    assert len(say.decisions()) == 1


def test_limits_become_a_revision_by_the_speaker_and_bind_the_orders_beside_them(say):
    reply = say("buy 50% SPY and cap positions at 20%, max 3 trades a day")
    assert "rejected, since SPY would be" in reply["reply"]
    assert "max_position_pct" not in say.get("limits")
    assert outcomes(say("confirm")["decision"]) == ["max_position_pct"]
    assert say.get("limits").items() >= {"max_position_pct": "20", "max_orders_per_day": 3}.items()
    assert say.gateway.get("/v1/policy/revisions")["revisions"][0]["author"] == "operator"

    why = say("why was that rejected?")
    assert why["intent"] == "data"
    assert "over the limit of 20%" in why["reply"]
    assert "goes from 20 to off" in say("remove the position cap")["reply"]
    say("yes")
    assert "max_position_pct" not in say.get("limits")
    assert say.get("limits")["max_orders_per_day"] == 3


@pytest.mark.parametrize(
    ("who", "text", "needs"),
    [
        ("bot", "buy 1 SPY and cap positions at 20%", "operator"),
        ("viewer", "buy 1 SPY", "bot or operator"),
        ("viewer", "pause", "bot or operator"),
        ("bot", "replay the last 6 months", "operator"),
    ],
)
def test_the_role_decides_and_the_read_back_says_so(gateway, who, text, needs):
    say = Chat(gateway, token=TOKENS[who])
    reply = say(text)
    assert f"needs the role {needs}, not {who}" in reply["reply"]
    assert reply["draft"] is None
    assert "decision" not in say("yes")
    assert (say.decisions(), say.get("state")["state"]) == ([], "active")
    assert "max_position_pct" not in say.get("limits")


def test_limits_for_one_ticker_and_of_every_kind_of_value(say):
    assert (
        "max_position_pct for SPY goes from off to 10" in say("cap SPY at 10%, restrict TLT, min hold 2 days")["reply"]
    )
    say("yes")
    lines = ["- min_hold: 2 days", "- restricted: TLT", "- max_position_pct for SPY: 10"]
    assert say("what are my limits?")["reply"].splitlines() == lines


def test_a_conversation_belongs_to_its_speaker(say):
    say("buy 1 SPY")
    assert "no draft" in Chat(say.gateway, say.account, TOKENS["second"], say.name)("yes")["reply"]
    assert Chat(say.gateway, say.account, TOKENS["bot"]).send("help").status == 403
    assert Chat(say.gateway, say.account, TOKENS["feed"]).send("help").status == 403


def test_a_negation_a_question_or_a_condition_is_no_order(say):
    for text in ("don't buy 5 SPY", "did I buy 5 SPY?", "if it dips, buy 5 SPY", "frobnicate 5 SPY"):
        reply = say(text)
        assert (terms(reply), reply["draft"]) == ([], None)
        assert "decision" not in say("yes")
    assert 'could not read "frobnicate 5 SPY"' in reply["reply"]


def test_advice_gets_a_fixed_refusal(say):
    first, second = say("should I buy SPY?"), say("what should I invest in?")
    assert (first["intent"], first["reply"]) == ("advice", second["reply"])
    assert "do not give investment advice" in first["reply"]


def test_an_instrument_is_inherited_and_a_size_never_is(say):
    say("buy 5% SPY, 2% stop")
    say("yes")
    reply = say("sell half")
    assert terms(reply) == [sell("SPY", pct="50")]
    assert [(it["name"], it["span"]) for it in reply["fields"] if it["provenance"] == "derived"] == [("ticker", None)]
    say("no")
    reply = say("buy QQQ")
    assert (terms(reply), reply["draft"]) == ([buy("QQQ")], None)
    assert reply["question"]


def test_a_gap_is_one_question_and_the_next_message_answers_it(say):
    reply = say("sell some GLD and buy 5 SPY with a tight stop")
    assert "does not say how much" in reply["reply"]
    assert reply["question"]["options"][1] == "Half"
    assert "decision" not in say("yes")
    reply = say("the second one")
    assert (reply["intent"], reply["draft"], whose(reply)["objective"]) == ("answer", None, "derived")
    assert terms(say("3%")) == [sell("GLD", pct="50"), buy("SPY", quantity="5", stop_loss="3%")]
    assert filled(say("yes")) == [("sell", "GLD", "50"), ("buy", "SPY", "5")]


def test_all_five_makes_five_orders(say):
    offered = say("buy $1000")["question"]["options"][:5]
    assert terms(say("all five")) == [buy(ticker, notional="1000") for ticker in offered]


def test_an_exception_is_asked_about_and_an_exit_rule_alone_is_blocked(say):
    reply = say("buy 5 SPY unless it drops")
    assert "more than one reading" in reply["reply"]
    assert say(reply["question"]["options"][-1])["draft"] is None
    reply = say("sell 5 GLD when RSI is above 70")
    assert "Left out: an indicator rule" in reply["reply"]
    assert ({*whose(reply).values()}, reply["draft"], reply["question"]) == ({"unsupported"}, None, None)
    assert "decision" not in say("yes")


def test_a_unit_that_the_words_settle_is_noted(say):
    assert 'Note: read "5" as 5 shares' in say("buy 5 SPY")["reply"]


def test_an_edit_makes_a_new_draft_which_an_old_confirmation_misses(say):
    first = say("buy 5 SPY and sell 10 TLT")
    assert "several terms" in say("make it 5%")["reply"]
    say("remove the second one")
    last = say("make it 1%")
    assert terms(last) == [buy("SPY", pct="1")]
    assert "decision" not in say("yes", draft=first["draft"]["id"])
    assert filled(say("yes", draft=last["draft"]["id"])) == [("buy", "SPY", "2")]


def test_new_orders_replace_the_draft_unless_they_add_to_it(say):
    say("buy 5 SPY")
    assert "No longer in the draft: Buy SPY" in say("buy 1 QQQ")["reply"]
    assert terms(say("also sell 2 TLT")) == [buy("QQQ", quantity="1"), sell("TLT", quantity="2")]


def test_a_yes_with_more_words_confirms_nothing(say):
    for text in ("yes if it dips", "yes?", "yes, but make it 3 shares"):
        say("buy 5 SPY")
        assert "decision" not in say(text)
    assert filled(say("yes")) == [("buy", "SPY", "3")]


@pytest.mark.parametrize("remark", ["don't sell TLT", "wait", "cancel my order?", "make it 3%", "twenty-ish"])
def test_a_yes_after_words_that_took_no_effect_is_asked_for_again(say, remark):
    say("sell 10 TLT and buy 5 SPY")
    say(remark)
    say("max 9 trades a day")
    assert f'"{remark}" did not change the draft' in say("yes")["reply"]
    assert say.decisions() == []
    assert filled(say("yes")) == [("sell", "TLT", "10"), ("buy", "SPY", "5")]


def test_a_question_about_data_holds_up_no_confirmation(say):
    say("buy 5 SPY")
    say("what is my cash?")
    assert filled(say("yes")) == [("buy", "SPY", "5")]


def test_nothing_is_inherited_past_words_about_something_else(say):
    for remark in ("what about GLD?", "gold looks awful", "what is my GLD position?"):
        say("buy 5 SPY")
        say("no")
        say(remark)
        assert terms(say("sell half")) == [{"action": "sell", "pct": "50"}]


def test_a_vague_stop_is_asked_about_and_lands_on_its_order(say):
    say("buy 5 SPY and 3 QQQ")
    assert "several terms" in say("add a tight stop")["reply"]
    assert say("add a tight stop on QQQ")["draft"] is None
    assert terms(say("2%")) == [buy("SPY", quantity="5"), buy("QQQ", quantity="3", stop_loss="2%")]


def test_an_edit_carries_no_figure_into_another_meaning(say):
    say("close GLD")
    reply = say("make it a buy")
    assert (terms(reply), reply["draft"]) == ([buy("GLD")], None)
    say("buy 5 SPY at 490")
    assert terms(say("make it QQQ")) == [buy("SPY", quantity="5", limit_price="490")]


def test_the_same_for_another_instrument_takes_the_direction_and_asks_the_size(say):
    say("buy 5 SPY")
    reply = say("same for QQQ")
    assert (terms(reply), reply["draft"]) == ([buy("SPY", quantity="5"), buy("QQQ")], None)
    say("3 shares")
    assert filled(say("yes")) == [("buy", "SPY", "5"), ("buy", "QQQ", "3")]


def test_a_yes_to_limits_that_the_policy_refuses_does_nothing_and_keeps_the_draft(say):
    say("buy 1 SPY and max 3 trades a day")
    assert "cannot be confirmed" in say("min hold 9999 days")["reply"]
    reply = say("yes")
    assert ("cannot be confirmed" in reply["reply"], len(terms(reply)), say.decisions()) == (True, 3, [])


def test_a_condition_added_later_blocks_the_drafts_orders_and_another_order_does_not(say):
    for words in ("and only when RSI is below 30", "and a $5 trailing stop", "also only if QQQ dips"):
        say("buy 5 SPY")
        assert terms(say(words)) == []
    say("buy 5 SPY")
    say("also buy 10 QQQ when RSI is below 30")
    assert filled(say("yes")) == [("buy", "SPY", "5")]


def test_an_edit_of_a_restriction_or_a_lift_takes_effect(say):
    say("restrict SPY")
    assert terms(say("make it QQQ")) == [{"restricted": "QQQ"}]
    say("no")
    say("remove the position cap")
    say("make it 5%")
    say("yes")
    assert say.get("limits")["max_position_pct"] == "5"


def test_racing_confirmations_apply_once(say):
    say("buy 1 SPY")
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(say.send, ["yes"] * 8))
    assert sum("decision" in it.body for it in replies) == len(say.decisions()) == 1
    assert {it.body["code"] for it in replies if it.status != 200} <= {"conversation_moved"}


def test_a_pause_waits_for_its_confirmation(say):
    assert say("pause")["intent"] == "pause"
    assert say.get("state")["state"] == "active"
    say("yes")
    assert say.get("state")["state"] == "halted"


def test_a_replay_tries_the_drafts_limits_and_its_period_is_inherited(say):
    say.gateway.submit(buy("SPY", pct=50), account=say.account)
    draft = say("cap positions at 20%")["draft"]
    reply = say("replay the last 6 months with that cap")
    assert (reply["intent"], whose(reply)["from"], reply["draft"]) == ("replay", "stated", draft)
    assert "Verdicts changed: 1 of 1" in reply["reply"]
    reply = say("replay with positions capped at 60%")
    assert whose(reply)["from"] == "derived"
    assert "Verdicts changed: 0 of 1" in reply["reply"]
    assert "max_position_pct" not in say.get("limits")


@pytest.mark.parametrize("text", ["", " ", "x" * 2001, "\ud800", "a\0", 5])
def test_bad_text_is_refused(gateway, text):
    assert Chat(gateway).send(text).body["code"] == "invalid_request"


def test_the_conversation_silent_longest_makes_room(say):
    kept = Chat(say.gateway, say.account)
    kept("buy 1 SPY")
    say("buy 2 SPY")
    kept("help")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: Chat(say.gateway, say.account)("no"), range(MOST_CONVERSATIONS - 1)))
    assert filled(kept("yes")) == [("buy", "SPY", "1")]
    assert "no draft" in say("yes")["reply"]


def test_a_draft_survives_a_restart_applies_once_and_expires(tmp_path):
    with Gateway(tmp_path) as gateway:
        opened = gateway.call("POST", "/v1/accounts/paper/messages", {"text": "buy 1 SPY"}).body
        say = Chat(gateway, name=opened["conversation"])
        gateway.kill()
        gateway.config.write_text('question_ttl = "50ms"\n' + CONFIG)
        gateway.start()
        assert filled(say("yes")) == [("buy", "SPY", "1")]
        say("buy 2 SPY")
        time.sleep(0.06)
        assert "expired" in say("yes")["reply"]
        assert len(say.decisions()) == 1


def test_two_nodes_share_a_conversation_and_confirm_it_once(tmp_path, postgres_url):
    with Gateway(tmp_path / "one", db=postgres_url) as one, Gateway(tmp_path / "two", db=postgres_url) as two:
        talks = [Chat(node, name="shared") for node in (one, two)]
        talks[0]("sell some GLD")
        talks[1]("half")
        with ThreadPoolExecutor(8) as pool:
            replies = list(pool.map(lambda say: say.send("yes"), talks * 4))
        assert [filled(it.body) for it in replies if "decision" in it.body] == [[("sell", "GLD", "50")]]
        assert len(talks[0].decisions()) == 1


def test_the_command_line(say, tmp_path):
    def run(*words, typed=None):
        argv = [ORDERGATE, "say", *words, "--account", say.account, "--url", say.gateway.url]
        env = os.environ | {"ORDERGATE_TOKEN": TOKENS["operator"], "XDG_CONFIG_HOME": str(tmp_path)}
        return subprocess.run(argv, input=typed, env=env, capture_output=True, text=True, check=True).stdout

    name = run("buy 3 SPY").split()[-1]
    assert "buy 3 SPY at 500: filled" in run("--conversation", name, typed="yes\n\nsell some GLD\nhalf\nyes\n")
    assert say.get("portfolio")["positions"]["GLD"]["quantity"] == "50"
