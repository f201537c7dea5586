"""Cancelling orders and moving exits in plain language, through a real server."""

import os

import pytest

from tests.api.team import TOKENS, acting_as, entries
from tests.assistant.conversation import Chat, terms, with_accounts
from tests.executors.alpaca import Alpaca
from tests.executors.standin import KEYS
from tests.harness import CONFIG, Gateway, buy, eventually, outcomes, sell

ACCOUNTS = 50
_unused = (f"a{n}" for n in range(ACCOUNTS))
SPY, QQQ = buy("SPY", quantity=10, limit_price=480), buy("QQQ", quantity=5, limit_price=380)
LOW_SPY, GLD = buy("SPY", quantity=10, limit_price=470), sell("GLD", quantity=20, limit_price=220)


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("cancels"), with_accounts(ACCOUNTS)) as running:
        yield running


@pytest.fixture
def say(gateway):
    gateway.call("PUT", "/v1/quotes", {"SPY": "500", "GLD": "200"})
    return Chat(gateway, next(_unused))


def place(say, *actions, query=""):
    return [it["order"]["id"] for it in say.gateway.submit(*actions, account=say.account, query=query)["verdicts"]]


def working(say):
    return sorted(it["id"] for it in say.get("orders?working=true")["orders"])


def test_the_one_order_is_read_back_and_cancelled_by_its_id(say):
    (id,) = place(say, SPY, query="?bot=momentum")
    reply = say("cancel my order")
    assert reply["intent"] == "cancel"
    assert "buy 10 SPY limit 480" in reply["reply"] and id in reply["reply"]
    assert working(say) == [id]
    later = place(say, LOW_SPY)
    done = say("yes", draft=reply["draft"]["id"])
    assert [(it["action"], it["order_id"], it["cancels"]) for it in done["decision"]["verdicts"]] == [
        ("cancel", id, [id])
    ]
    assert done["reply"].endswith("- buy 10 SPY limit 480: cancelled")
    assert working(say) == later


@pytest.mark.parametrize(
    ("words", "cancelled"),
    [
        (["cancel all my orders"], [0, 1, 2, 3]),
        (["cancel my SPY orders"], [0, 1]),
        (["cancel the limit sell on GLD"], [3]),
        (["cancel my buy of 10 SPY at 470.0"], [1]),
        (["cancel my QQQ order", "also cancel my GLD order"], [2, 3]),
        (["cancel my order", "3"], [2]),
        (["cancel my order", "the last one"], [3]),
        (["cancel my order", "cancel the first one"], [0]),
        (["cancel my order", "the QQQ one"], [2]),
        (["cancel my order", "sell 20 GLD"], [3]),
        (["cancel my order", "buy 10 SPY", "buy 10 SPY at 470"], [1]),
        (["cancel my order", "1 and 4"], [0, 3]),
        (["cancel my SPY order", "both"], [0, 1]),
        (["cancel both orders", "all"], [0, 1, 2, 3]),
    ],
)
def test_only_the_orders_that_were_named_or_picked_are_cancelled(say, words, cancelled):
    ids = place(say, SPY, LOW_SPY, QQQ, GLD)
    for text in words:
        reply = say(text)
    assert [id in reply["reply"] for id in ids] == [at in cancelled for at in range(4)]
    assert {it["action"] for it in say("yes")["decision"]["verdicts"]} == {"cancel"}
    assert working(say) == [id for at, id in enumerate(ids) if at not in cancelled]


def test_a_question_takes_no_yes_and_takes_an_options_own_words(say):
    ids = place(say, SPY, QQQ)
    options = say("cancel my order")["question"]["options"]
    assert "decision" not in say("yes")
    assert say(options[-1])["draft"] is None
    assert terms(say(options[1])) == []
    say("cancel my order")
    say(options[1])
    say("yes")
    assert working(say) == ids[:1]


def test_with_no_such_order_it_says_so_and_offers_nothing(say):
    place(say, SPY)
    reply = say("cancel my QQQ order")
    assert 'No working order fits "cancel my QQQ order"' in reply["reply"]
    assert (reply["draft"], reply["question"]) == (None, None)


def test_an_order_that_filled_meanwhile_is_not_called_cancelled(say):
    place(say, SPY, QQQ)
    say("cancel all my orders")
    say.gateway.call("PUT", "/v1/quotes", {"SPY": "479"})
    assert say("yes")["reply"].splitlines()[2:] == [
        "- buy 10 SPY limit 480: not cancelled, it had filled",
        "- buy 5 QQQ limit 380: cancelled",
    ]


def test_cancel_alone_drops_a_draft_and_never_an_order(say):
    ids = place(say, SPY)
    assert 'say just "cancel my order"' in say("cancel")["reply"]
    say("buy 5 QQQ")
    assert say("cancel")["draft"] is None
    assert working(say) == ids


@pytest.mark.parametrize(
    ("answer", "is_open", "is_cancelled"),
    [
        ("cancel", True, False),
        ("cancel it", True, False),
        ("cancel the first one", True, False),
        ("yes, cancel it", False, True),
        ("no", False, False),
        ("don't cancel it", False, False),
        ("keep it", False, False),
    ],
)
def test_the_word_cancel_alone_settles_no_read_back_of_a_cancel(say, answer, is_open, is_cancelled):
    place(say, SPY)
    say("cancel my order")
    reply = say(answer)
    assert (bool(reply["draft"]), "could mean" in reply["reply"], not working(say)) == (is_open, is_open, is_cancelled)


def test_an_order_that_is_only_in_the_draft_leaves_it(say):
    say("buy 10 SPY and 5 QQQ")
    assert terms(say("cancel the SPY order")) == [buy("QQQ", quantity="5")]
    assert say("cancel my order")["draft"] is None
    assert say.decisions() == []


def test_words_that_fit_the_draft_and_a_working_order_ask_about_the_working_one(say):
    ids = place(say, SPY)
    say("buy 3 SPY")
    reply = say("cancel my order")
    assert "No longer in the draft: Buy SPY" in reply["reply"] and ids[0] in reply["question"]["options"][0]
    assert "decision" not in say("yes")
    assert working(say) == ids


@pytest.mark.parametrize(("price", "result"), [("500", "admitted"), ("480", "not_replaced")])
def test_an_order_added_to_a_cancel_is_a_replacement(say, price, result):
    place(say, SPY)
    say("cancel my SPY order")
    say("and buy 10 SPY at 475")
    say.gateway.call("PUT", "/v1/quotes", {"SPY": price})
    assert outcomes(say("yes")["decision"])[0] == result
    assert len(working(say)) == (result == "admitted")


def test_a_buy_that_waits_for_the_cancelled_sell_is_read_back_too(say):
    place(say, sell("GLD", target_pct=0, limit_price=220), buy("SPY", target_pct=70))
    assert "SPY at market: would be cancelled" in say("cancel my GLD order")["reply"]
    say("yes")
    assert working(say) == []


def test_only_an_operator_reaches_the_orders_of_others_and_is_told_whose(tmp_path):
    with Gateway(tmp_path, CONFIG + entries("stranger", "outsider")) as gateway:
        say, twin, viewer = (Chat(gateway, token=TOKENS[name]) for name in ("operator", "twin", "viewer"))
        acting_as(gateway, "bot")
        bots = place(say, SPY)
        acting_as(gateway, "operator")
        assert "No order that you can cancel" in twin("cancel all orders")["reply"]
        assert "needs the role" in viewer("cancel all orders")["reply"]
        assert "by bot" in say("cancel my order")["question"]["options"][0]

        place(say, QQQ)
        assert "Orders that others placed are left working" in say("cancel all my orders")["reply"]
        say("yes")
        assert working(say) == bots
        assert "by bot" in say("cancel all orders")["reply"]
        assert gateway.get(f"/v1/decisions/{say('yes')['decision']['id']}")["bot"] == "operator"
        assert working(say) == []
        assert '"changed":0' in gateway.call("POST", "/v1/replay", {}).body


def test_a_cancel_that_the_broker_has_yet_to_confirm_is_not_called_done_and_spares_a_later_replacement(tmp_path):
    with Alpaca() as alpaca, Gateway(tmp_path, CONFIG + alpaca.account(), env=os.environ | KEYS) as gateway:
        eventually(lambda: gateway.get("/v1/accounts/main/broker")["opened"] and "BTC-USD" in gateway.get("/v1/quotes"))
        say, order = Chat(gateway, "main"), buy("BTC-USD", quantity="0.1", limit_price=40000)
        gateway.submit(order, account="main", key="old")
        eventually(lambda: say.get("orders?status=open")["orders"])
        alpaca.cancel_status = "pending_cancel"
        assert "the broker would be asked" in say("cancel my order")["reply"]
        gateway.submit({"ticker": "BTC-USD", "action": "cancel"}, order, account="main", key="new")
        assert "the broker has yet to confirm the cancel, and it can still fill" in say("yes")["reply"]
        assert len(working(say)) == 2


def levels(say):
    return [(it["quantity"], it.get("stop_loss"), it.get("trailing_price")) for it in say.get("portfolio")["exits"]]


def test_a_stop_is_set_on_a_position_and_nothing_trades(say):
    assert "leaves 100 GLD with stop 190" in say("move my stop on GLD to 190")["reply"]
    assert "trades nothing" in say("make it 5%")["reply"]
    say("make the stop 185")
    say("yes")
    say("set a 5% trailing stop on GLD")
    say.gateway.call("PUT", "/v1/quotes", {"GLD": "210"})
    say("yes")
    assert levels(say) == [("100", "185", "199.5")]
    assert say.get("orders")["orders"] == []
    assert "whether to buy or sell" in say("5 shares of QQQ")["question"]["text"]


def test_a_stop_that_would_come_out_otherwise_is_read_back_again(say):
    assert "100 GLD with stop 171" in say("set a 5% stop on GLD")["reply"]
    place(say, buy("GLD", quantity=100))
    assert "200 GLD with stop 180.5" in say("yes")["reply"]
    assert levels(say) == []
    say("yes")
    assert levels(say) == [("200", "180.5", None)]


def test_a_level_for_the_drafts_own_buy_stays_with_that_buy(say):
    say("buy 10 GLD")
    assert terms(say("set a 5% trailing stop on GLD")) == [buy("GLD", quantity="10", trailing_stop="5%")]


def test_a_level_that_is_unclear_is_asked_about_or_declined(say):
    assert say("set a stop on TLT at 5")["question"]["options"][:2] == ["The price 5", "5% away"]
    assert terms(say("5% away")) == [{"ticker": "TLT", "action": "set_exits", "stop_loss": "5%"}]
    say("no")
    for text in ("move my stop to 190", "set a 10% target on GLD", "remove the stop on GLD", "bump my GLD stop a bit"):
        assert say(text)["draft"] is None
