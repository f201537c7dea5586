"""A read-back says all that a yes would do, names are asked about, and findings come in words."""

import os
import re
from datetime import datetime, timedelta
from uuid import uuid4

import pytest

from contracts.codes import CODES
from tests.assistant.conversation import Chat, filled, terms, with_accounts
from tests.executors.alpaca import Alpaca
from tests.executors.standin import KEYS
from tests.harness import Gateway, buy, eventually

NAMED = '"BAC" = { step = "1", price = "40", name = "Bank of America" }\nIWM ='
CONFIG = with_accounts(15).replace("IWM =", NAMED) + (
    '[accounts.a0.limits]\nmax_order_notional = "1000"\nshadow = ["max_order_notional"]\n'
    '[accounts.a1.limits.tickers.AAPL]\nmax_position_pct = "50"\n'
    '[accounts.a2.limits]\nmax_drawdown_pct = "50"\n'
)


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("read-back"), CONFIG) as running:
        yield running


def line(reply, words):
    (found,) = [it for it in reply["reply"].splitlines() if words in it]
    return found


def working(say):
    return sorted(it["ticker"] for it in say.get("orders?working=true")["orders"])


def test_shadow_mode_is_named_for_an_order_and_for_a_limit(gateway):
    say = Chat(gateway, "a0")
    for reply in (say("buy 4 SPY"), say("yes")):
        assert "account a0" in reply["reply"]
        assert "max order notional (2000 against 1000)" in line(reply, "shadow mode")
    assert "shadow mode" in line(say("no orders over $500"), "goes from 1000 to 500")


def test_a_cap_names_the_tickers_that_keep_their_own(gateway):
    say = Chat(gateway, "a1")
    assert "AAPL 50" in line(say("cap positions at 20%"), "goes from off to 20")
    say("yes")
    say("buy 120 AAPL")
    assert filled(say("yes")) == [("buy", "AAPL", "120")]
    assert "own value" not in say("cap AAPL at 40%")["reply"]


def test_a_breaker_that_a_limit_trips_is_foretold_with_the_order_that_it_cancels(gateway):
    say = Chat(gateway, "a2")
    gateway.submit(buy("BAC", quantity=1000), buy("QQQ", quantity=1, limit_price=380), account="a2")
    assert gateway.call("PUT", "/v1/quotes", {"BAC": "37"}).status == 200
    assert "breaker" not in say("max drawdown 10%")["reply"]
    reply = say("max drawdown 1%")
    assert "could only reduce" in line(reply, "A breaker would trip")
    assert "would be cancelled" in line(reply, "buy 1 QQQ")
    assert (working(say), gateway.get("/v1/state")["controls"]) == (["QQQ"], [])
    reply = say("yes")
    assert "can only reduce" in line(reply, "A breaker tripped")
    assert ("was cancelled" in line(reply, "buy 1 QQQ"), working(say)) == (True, [])


@pytest.mark.parametrize(("account", "text", "spared"), [("a3", "pause", []), ("a4", "restrict SPY", ["QQQ"])])
def test_the_orders_that_end_and_the_stops_that_are_held_are_named(gateway, account, text, spared):
    say = Chat(gateway, account)
    resting = buy("SPY", quantity=1, limit_price=470), buy("QQQ", quantity=1, limit_price=380)
    gateway.submit(buy("SPY", quantity=2, stop_loss=450), account=account)
    gateway.submit(*resting, account=account)
    reply = say(text)
    assert "would be cancelled" in line(reply, "buy 1 SPY limit 470")
    assert "would not fire" in line(reply, "2 SPY with stop 450")
    assert (("QQQ" in reply["reply"]), working(say)) == (not spared, ["QQQ", "SPY"])
    reply = say("yes")
    assert "will not fire" in line(reply, "2 SPY with stop 450")
    assert ("Nothing has happened" in reply["reply"], working(say)) == (False, spared)
    if spared:
        assert "could fire again" in line(say("unrestrict SPY"), "2 SPY with stop 450")


def test_lifting_a_restriction_says_that_a_held_stop_would_sell(gateway):
    say = Chat(gateway, "a13")
    gateway.submit(buy("MC.PA", quantity=2, stop_loss=620), account="a13")
    say("restrict MC.PA")
    say("yes")
    assert gateway.call("PUT", "/v1/quotes", {"MC.PA": "615"}).status == 200
    assert "would fire at once" in line(say("unrestrict MC.PA"), "2 MC.PA with stop 620")
    assert "MC.PA" in say.get("portfolio")["positions"]
    say("yes")
    eventually(lambda: "MC.PA" not in say.get("portfolio")["positions"])


def test_a_pause_names_the_stop_order_that_it_takes_from_the_broker(tmp_path):
    listed, settings = '[instruments]\nSPY.step = "1"\n', 'exits_at = "broker"\nquotes_every = "1s"'
    with Alpaca() as it, Gateway(tmp_path, listed + it.account(settings=settings), env=os.environ | KEYS) as gateway:
        say, entry = Chat(gateway, "main"), buy("SPY", quantity=10, stop_loss=480)
        eventually(lambda: gateway.submit(entry, account="main", key=uuid4().hex)["verdicts"][0].get("order"))
        eventually(lambda: any(it.get("stop_price") for it in say.get("orders?status=open")["orders"]))
        assert "would not fire" not in say("sell all my SPY")["reply"]
        reply = say("pause")
        assert "the account main (at its broker)" in reply["reply"]
        assert "the broker would be asked to cancel it" in line(reply, "stop order at the broker to sell 10 SPY")
        assert "would not fire" in line(reply, "10 SPY with stop 480")
        assert working(say) == ["SPY"]
        assert "is being asked to cancel it" in line(say("yes"), "stop order at the broker")
        eventually(lambda: working(say) == [])


def test_a_read_back_places_nothing_and_names_what_it_drops_or_rounds(gateway):
    say = Chat(gateway, "a5")
    before = say.get("portfolio")["cash"]
    reply = say("buy 2.5 AAPL, take profit at 200")
    assert "went on without take profit 200" in reply["reply"]
    assert "rounded quantity 2.5 down to 2" in reply["reply"]
    assert (say.decisions(), say.get("portfolio")["cash"]) == ([], before)
    assert reply["reply"].endswith(reply["closing"])
    assert reply["closing"].startswith("Nothing has happened yet")
    assert "went on without take profit 200" in say("yes")["reply"]


@pytest.mark.parametrize(
    ("text", "options", "term"),
    [
        ("buy 10 SAN", ["SAN.MC", "SAN.PA"], {"ticker": "SAN.MC", "action": "buy", "quantity": "10"}),
        ("buy 10 san", ["SAN.MC", "SAN.PA"], {"ticker": "SAN.MC", "action": "buy", "quantity": "10"}),
        ("sell half my gold", ["GLD"], {"ticker": "GLD", "action": "sell", "pct": "50"}),
        ("put $500 into Apple stock", ["AAPL"], {"ticker": "AAPL", "action": "buy", "notional": "500"}),
        ("buy 1 APPL", ["AAPL"], {"ticker": "AAPL", "action": "buy", "quantity": "1"}),
        ("buy $50 of bitcoin", ["BTC-USD"], {"ticker": "BTC-USD", "action": "buy", "notional": "50"}),
        ("buy 3 Bank of America", ["BAC (Bank of America)"], {"ticker": "BAC", "action": "buy", "quantity": "3"}),
        ("cap Apple at 5%", ["AAPL"], {"ticker": "AAPL", "max_position_pct": "5"}),
        ("restrict gold", ["GLD"], {"restricted": "GLD"}),
        ("move my stop on gold to 190", ["GLD"], {"ticker": "GLD", "action": "set_exits", "stop_loss": "190"}),
    ],
)
def test_a_name_is_asked_about_and_never_chosen(gateway, text, options, term):
    say = Chat(gateway, "a6")
    reply = say(text)
    assert (reply["question"]["options"], reply["draft"]) == ([*options, "Drop it"], None)
    assert "open question" in say("yes")["reply"]
    reply = say("1")
    assert (terms(reply), bool(reply["draft"]), say.decisions()) == ([term], True, [])


def test_a_name_takes_nothing_from_an_earlier_turn_and_replaces_no_other_term(gateway):
    say = Chat(gateway, "a7")
    say("buy 1 SPY")
    assert terms(say("buy 2 Alphabet")) == [{"action": "buy", "quantity": "2"}]
    assert terms(say("QQQ"))[0]["ticker"] == "QQQ"
    assert say("make it Apple")["question"]["options"] == ["AAPL", "Drop it"]
    say("no")
    say("sell 1 gold and buy 1 Apple")
    say("GLD")
    assert [it["ticker"] for it in terms(say("AAPL"))] == ["GLD", "AAPL"]
    say("no")
    say("cap positions at 20%")
    say("cap gold at 5%")
    assert terms(say("1")) == [{"max_position_pct": "20"}, {"max_position_pct": "5", "ticker": "GLD"}]


@pytest.mark.parametrize("text", ["buy 10 Apple overnight", "don't buy 10 Apple", "buy 10 tomorrow", "buy 1 gold?"])
def test_a_name_hides_no_other_word(gateway, text):
    reply = Chat(gateway, "a8")(text)
    assert (terms(reply), reply["question"], reply["draft"]) == ([], None, None)


def test_a_cancel_and_a_strategy_ask_about_a_name_too(gateway):
    say = Chat(gateway, "a9")
    gateway.submit(buy("GLD", quantity=1, limit_price=190), buy("SPY", quantity=1, limit_price=470), account="a9")
    options = say("cancel my gold order")["question"]["options"]
    assert [it.split(",")[0] for it in options] == ["Cancel buy 1 GLD limit 190", "Cancel none"]
    reply = say("buy 5 SAN on daily bars when RSI is below 30, sell when it is above 70")
    assert reply["question"]["options"][:2] == ["SAN.MC", "SAN.PA"]


@pytest.mark.parametrize(
    ("text", "answer", "name", "value"),
    [
        ("sell some GLD", "2", "pct", "50"),
        ("sell some GLD", "(2)", "pct", "50"),
        ("sell some GLD", "2 shares", "quantity", "2"),
        ("buy 10 SAN", "2", "ticker", "SAN.PA"),
        ("buy 1 SPY, a tight stop", "2", "stop_loss", "5%"),
        ("buy 1 SPY, a tight stop", "2%", "stop_loss", "2%"),
        ("buy SPY 2", "2", "notional", "2"),
    ],
)
def test_a_bare_number_picks_an_option_and_one_with_a_unit_is_a_value(gateway, text, answer, name, value):
    say = Chat(gateway, "a10")
    say(text)
    reply = say(answer)
    assert terms(reply)[0][name] == value
    assert ('I took "2" for option 2' in reply["reply"]) == (answer == "2")


def test_a_bare_number_is_no_size_where_it_picks_nothing(gateway):
    say = Chat(gateway, "a10")
    say("sell some GLD")
    assert terms(say("7")) == [{"ticker": "GLD", "action": "sell"}]
    say("half")
    assert terms(say("2")) == [{"ticker": "GLD", "action": "sell", "pct": "50"}]


def test_hours_and_minutes_are_periods(gateway):
    say = Chat(gateway, "a11")
    gateway.submit(buy("SPY", quantity=10), account="a11")
    minutes = {"the last hour": 60, "the past 90 minutes": 90, "last 2h": 120, "the last half hour": 30}
    for words, length in minutes.items():
        reply = say(f"replay {words} with no orders over $1000")
        ends = {
            it["name"]: datetime.fromisoformat(it["value"]) for it in reply["fields"] if it["name"] in ("from", "to")
        }
        assert ends["to"] - ends["from"] == timedelta(minutes=length)
        assert "would be rejected: the order for SPY is worth 5000" in reply["reply"]
    for words in ("the last hours", "the last 0 minutes", "the last 99999999999999 hours"):
        assert "Decisions replayed" not in say(f"replay {words}")["reply"]


def test_no_finding_is_shown_by_its_code(gateway):
    say, codes = Chat(gateway, "a12"), {it for it in CODES if "_" in it}
    texts = [
        "sell some GLD",
        "buy 1 SPY unless it drops",
        "buy 1 XYZ",
        "sell 1 SPY",
        "put 10% of my portfolio into SPY",
    ]
    for text in (*texts, "buy 900 SPY", "yes", "why was that rejected?"):
        assert codes.isdisjoint(re.findall(r"\w+", say(text)["reply"])), text


def test_an_answer_does_not_pass_for_one_about_another_time_or_policy(gateway):
    say = Chat(gateway, "a14")
    assert say("what was my pnl yesterday?")["reply"].startswith("Since the account opened")
    assert say("show my orders in the last hour")["reply"].startswith("Working orders now")
    for text in ("what if positions were capped at 5%", "what would have happened with a 5% cap?"):
        reply = say(text)["reply"]
        assert "GLD" not in reply
        assert "No limit is set" not in reply
    (example,) = re.findall('"(.*)"', reply)
    assert "Decisions replayed" in say(example)["reply"]
