"""Conversations with a scripted model, through a real server."""

import json
import threading
from datetime import UTC, datetime, timedelta

import pytest
from jsonschema import Draft202012Validator

from tests.assistant.conversation import Chat, filled, terms, whose
from tests.harness import CONFIG, Gateway, buy
from tests.llm.scripted import fails, says

ODD = "scoop up 10% of SPY"
NOTHING = says({"terms": []})


def route(intent, topic=None):
    return says({"intent": intent, "topic": topic})


def term(quote, kind="order", problem=None, position=None, **values):
    """Each value is a pair of itself and its quote."""
    quoted = [{"name": name, "value": value, "quote": words} for name, (value, words) in values.items()]
    return {"kind": kind, "quote": quote, "values": quoted, "position": position, "problem": problem}


def scoop(quote=ODD, **changes):
    return term(quote, **{"action": ("buy", "scoop up"), "ticker": ("SPY", "SPY"), "pct": ("10", "10%")} | changes)


def extracts(*found, **beside):
    return says({"terms": found, "period": [], "picked": None} | beside)


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model):
    config = CONFIG.replace('cash = "100000"', 'cash = "873219"').replace('quantity = "100"', 'quantity = "7462"')
    with Gateway(tmp_path_factory.mktemp("model"), config + model.config()) as gateway:
        yield gateway


@pytest.fixture
def say(gateway, model):
    model.script(NOTHING, route=route("orders"))
    return Chat(gateway)


def sent(model, step):
    return [request for request in model.requests if request.step == step]


def test_the_router_and_the_extractor_overlap(say, model):
    both, met = threading.Barrier(2, timeout=10), []
    answers = {"route": route("orders"), "extract": extracts(scoop())}
    model.script(**{step: it.but(before=lambda: met.append(both.wait())) for step, it in answers.items()})
    reply = say(ODD)
    assert sorted(met) == [0, 1]
    assert (terms(reply), whose(reply)["pct"]) == ([buy("SPY", pct="10")], "stated")
    (router,), (extractor,) = sent(model, "route"), sent(model, "extract")
    assert router.body["reasoning_effort"] == "low"
    schema = Draft202012Validator(extractor.body["response_format"]["json_schema"]["schema"])
    assert schema.is_valid({"terms": [scoop()], "period": [], "picked": None})
    assert not schema.is_valid({"terms": [scoop() | {"leverage": 2}], "period": [], "picked": None})


def test_the_router_is_offered_the_intents_of_the_phase(say, model):
    for text in ("sell some GLD", "buy 1 SPY", "help"):
        say(text)
    schemas = [it.body["response_format"]["json_schema"]["schema"] for it in sent(model, "route")]
    offered = [{"answer", "confirm", "edit"} & {*it["properties"]["intent"]["enum"]} for it in schemas]
    assert offered == [set(), {"answer", "edit"}, {"confirm", "edit"}]


def test_the_extractor_loses_nothing_whatever_the_route(say, model):
    cap = term("nothing beyond 20%", "limit", max_position_pct=("20", "20%"))
    model.script(NOTHING, route=route("limits"), extract=extracts(scoop(), cap))
    reply = say(f"{ODD}; nothing beyond 20%")
    assert terms(reply) == [buy("SPY", pct="10"), {"max_position_pct": "20"}]
    assert 'could not read "nothing beyond"' in reply["reply"]


@pytest.mark.parametrize(
    "answer",
    [extracts(scoop(), urgency="high"), extracts(scoop() | {"leverage": 2}), extracts(scoop(iceberg=("2", "SPY")))],
)
def test_a_field_outside_the_schema_drops_the_whole_result(say, model, answer):
    model.script(NOTHING, extract=answer)
    reply = say(ODD)
    assert (terms(reply), reply["draft"]) == ([], None)


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("scoop up SPY", {"pct": ("10", "10%")}),
        (ODD, {"pct": ("50", "10%")}),
        ("scoop up 25% of SPY", {"pct": ("5", "5%")}),
        ("scoop up .5% of SPY", {"pct": ("5", "5%")}),
        ("scoop up 10 percent of SPY", {"quantity": ("10", "10")}),
        ("scoop up $10 of SPY", {"quantity": ("10", "10")}),
        ("scoop up 10 dollars of SPY", {"quantity": ("10", "10")}),
        ("scoop up two hundred SPY", {"quantity": ("2", "two")}),
        ("scoop up 10 SPY", {"notional": ("10", "10")}),
    ],
)
def test_a_value_that_its_words_do_not_say_is_dropped(say, model, text, size):
    model.script(NOTHING, extract=extracts(term(text, action=("buy", "scoop up"), ticker=("SPY", "SPY"), **size)))
    reply = say(text)
    assert (terms(reply), reply["draft"]) == ([buy("SPY")], None)
    assert reply["question"]


def test_a_figure_that_a_model_passes_over_is_asked_about(say, model):
    text = f"{ODD} around 480"
    model.script(NOTHING, extract=extracts(scoop(text)))
    assert say(text)["question"]["options"] == ["Buy now, without that figure", "Leave it out"]


def test_a_name_that_a_model_takes_for_a_ticker_is_offered(say, model):
    text = "scoop up 10% of that phone maker"
    model.script(NOTHING, extract=extracts(scoop(text, ticker=("AAPL", "that phone maker"))))
    assert say(text)["question"]["options"] == ["AAPL", "Leave it out"]
    assert terms(say("the first one")) == [buy("AAPL", pct="10")]


def test_the_deterministic_readers_have_the_last_word(say, model):
    text = "buy 10% of SPY"
    model.script(NOTHING, route=route("pause"), extract=extracts(scoop(text, action=("sell", "buy"))))
    assert terms(say(text)) == [buy("SPY", pct="10")]
    say("no")
    model.script(extracts(scoop()), route=route("orders"))
    for text in (f"don't {ODD}", f"would you {ODD}?", f"if it dips, {ODD}"):
        assert terms(say(text)) == []
    assert "patch" not in model.steps


def test_a_model_alone_never_confirms(say, model):
    say("buy 1 SPY")
    model.script(NOTHING, route=route("confirm"))
    assert "decision" not in say("make it so, captain")
    assert "decision" not in say("yes")
    assert filled(say("yes")) == [("buy", "SPY", "1")]


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("snag 10% of QQQ", term("snag 10%", action=("buy", "snag"), pct=("10", "10%"))),
        ("jettison 10% of SPY", term("10% of SPY", ticker=("SPY", "SPY"), pct=("10", "10%"))),
        (f"{ODD}, QQQ looks awful", scoop(f"{ODD}, QQQ", ticker=("QQQ", "QQQ"))),
        (f"{ODD} over QQQ", scoop(f"{ODD} over QQQ", ticker=("QQQ", "QQQ"))),
        ("scoop up SPY; GLD is up 10%", scoop("scoop up SPY; GLD is up 10%")),
        (f"{ODD} around 480", scoop()),
        (f"I decline to {ODD}", scoop()),
        (ODD, scoop(action=("sell", "scoop up"))),
        (f"I wont {ODD}", scoop()),
        ("decline to buy 10% of SPY", scoop("decline to buy 10% of SPY", action=("buy", "decline to buy"))),
        ("sell a cool 10% of SPY", scoop("cool 10% of SPY", action=("buy", "cool"))),
    ],
)
def test_words_that_a_model_passes_over_or_misplaces_leave_nothing_to_confirm(say, model, text, read):
    say("buy 1 SPY")
    say("no")
    model.script(NOTHING, route=route("orders"), extract=extracts(read))
    assert say(text)["draft"] is None
    assert "decision" not in say("yes")


def test_a_model_cannot_turn_a_drafts_order_round(say, model):
    say("buy 1 SPY")
    edit = term("nudge it", "edit", position=1, action=("sell", "nudge"))
    model.script(NOTHING, route=route("edit"), extract=extracts(edit))
    assert terms(say("nudge it")) == [buy("SPY", quantity="1")]


@pytest.mark.parametrize("text", ["40ish", "about forty", "roughly half"])
def test_a_model_cannot_round_a_figure_to_an_option(say, model, text):
    say("sell some GLD")
    model.script(NOTHING, route=route("answer"), extract=extracts(picked={"options": [3], "quote": text}))
    assert terms(say(text)) == [{"ticker": "GLD", "action": "sell"}]


def test_the_second_pass_sees_only_what_failed_and_changes_nothing_else(say, model):
    second = "snag 3 shares of QQQ"
    first = term(second, action=("buy", "snag"), ticker=("QQQ", "QQQ"), quantity=("30", "3 shares"))
    patch = term(second, action=("sell", "snag"), quantity=("3", "3 shares"))
    patches = says({"terms": [patch, scoop(action=("sell", "scoop up"))]})
    model.script(route=route("orders"), extract=extracts(scoop(), first), patch=patches)
    assert terms(say(f"{ODD}; {second}")) == [buy("SPY", pct="10"), buy("QQQ", quantity="3")]
    assert [json.loads(it.last_words) for it in sent(model, "patch")] == [{"words": [second]}]


def test_a_patch_that_breaks_the_contract_is_dropped_and_there_is_no_third_pass(say, model):
    model.script(says({"terms": [term(ODD, action=("buy", "scoop up"), ticker=("SPY", "SPY"))]}), extract=NOTHING)
    assert terms(say(ODD)) == []
    assert sorted(model.steps) == ["extract", "patch", "route"]


@pytest.mark.parametrize("problem", ["ambiguous_scope", "not_representable"])
def test_two_problems_are_never_retried(say, model, problem):
    text = "scoop up SPY, weather permitting"
    model.script(NOTHING, extract=extracts(scoop(text, problem=problem)))
    reply = say(text)
    assert ("more than one reading" if problem == "ambiguous_scope" else "cannot be honoured") in reply["reply"]
    assert (reply["draft"], sorted(model.steps)) == (None, ["extract", "route"])


def test_a_failing_model_leaves_the_deterministic_result(say, model):
    model.script(fails(400))
    assert terms(say("buy 1 SPY")) == [buy("SPY", quantity="1")]
    assert "could not read" in say(ODD)["reply"]
    assert "patch" not in model.steps


def test_the_calls_keep_to_the_loops_budget(say, gateway, model):
    def steps_under(config):
        gateway.config.write_text(config)
        assert gateway.call("POST", "/v1/policy/reload").status == 200
        model.script(NOTHING)
        say(ODD)
        return sorted(model.steps)

    original = gateway.config.read_text()
    tight, usual = steps_under(original + "[budget]\nmax_calls = 2"), steps_under(original)
    assert (tight, usual) == (["extract", "route"], ["extract", "patch", "route"])


def test_the_view_lets_a_model_resolve_an_option_an_edit_and_a_period(say, model):
    offered = say("sell some GLD")["question"]["options"]
    model.script(route=route("answer"), extract=extracts(picked={"options": [1], "quote": "the timid choice"}))
    assert terms(say("the timid choice"))[0]["pct"] == "25"
    view = json.loads(sent(model, "extract")[0].last_words)
    assert (view["phase"], view["options"], len(view["missing"])) == ("asking", offered, 1)

    model.script(route=route("edit"), extract=extracts(term("nudge to 30%", "edit", position=1, pct=("30", "30%"))))
    assert terms(say("nudge to 30%"))[0]["pct"] == "30"

    period = [{"name": "from", "value": "2001-01-01", "quote": "the last 90 days"}]
    model.script(route=route("replay"), extract=extracts(period=period))
    reply = say("wind back through the last 90 days")
    assert "Decisions replayed" in reply["reply"]
    assert datetime.now(UTC).date() - datetime.fromisoformat(reply["fields"][0]["value"]).date() <= timedelta(days=91)


def test_no_balance_position_or_pnl_is_ever_sent(say, model):
    texts = ["what is my cash?", "show my positions", "sell half my GLD", "yes", "what is my pnl?", "buy $9000000 SPY"]
    texts += ["yes", "why was that rejected?", "replay the last 6 months", "help " + "me " * 300, "help"]
    shown = "\n".join(say(text)["reply"] for text in texts)
    books = say.get("portfolio")
    before = str(int(books["cash"]) - 3731 * 200)
    figures = [before, "7462", "3731", books["cash"], books["equity"], books["realised_pnl"]]
    everything = json.dumps([request.body for request in model.requests])
    assert [figure for figure in figures if figure in shown] == figures
    assert [figure for figure in figures if figure in everything] == []

    view = json.loads(model.requests[-1].last_words)
    names = "phase draft missing options last_replay last_backtest recent today message"
    assert list(view) == names.split()
    assert "Decisions replayed" in view["last_replay"]
    assert (len(view["recent"]), max(len(line["text"]) for line in view["recent"])) == (6, 301)


@pytest.mark.parametrize(
    ("text", "verb"),
    [("close my SPY order", "close"), ("pull that silly order to buy SPY", "buy"), ("bump my SPY stop", "bump")],
)
def test_no_model_makes_a_trade_of_words_about_an_order_or_a_stop(say, model, text, verb):
    side = "sell" if verb == "close" else "buy"
    model.script(extract=extracts(term(text, action=(side, verb), ticker=("SPY", "SPY"))), route=route("orders"))
    assert terms(say(text)) == []


def test_no_model_sees_the_orders_that_a_cancel_offers(say, model, gateway):
    gateway.submit(*(buy("TLT", quantity=613, limit_price=price) for price in (71, 72)))
    options = say("cancel my TLT order")["question"]["options"]
    model.script(extract=extracts(picked={"options": [1], "quote": "the timid one"}), route=route("answer"))
    assert say("the timid one")["question"]
    say(options[0])
    say("hmm, let me see")
    assert len(sent(model, "extract")) == 2
    assert "613" not in json.dumps([request.body for request in model.requests])
