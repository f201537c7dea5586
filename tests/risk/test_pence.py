"""London's prices are in pence, and its accounts in pounds. Every way in is right, or refused by name."""

import json
from decimal import Decimal

import jsonschema
import pytest
from msgspec.structs import replace

import ordergate
from contracts.problems import Problem
from gateway.backtest.timed_responses import backtest_responses
from gateway.config import ConfigError, parse_config
from gateway.core.decide import Submission, decide
from gateway.core.levels import move_exit
from gateway.core.policy import adopt_policy, apply_file
from gateway.core.records import Labels
from gateway.core.strategies import examine_strategy
from gateway.core.views.portfolio import portfolio_view
from gateway.core.views.schema import instructions
from tests.assistant.conversation import Chat
from tests.harness import MONDAY, Core, Gateway, buy, outcomes, sell
from tests.history.cores import replayed
from tests.risk.limits.shorthand import outcome, verdict

VOD = "VOD.L"


def config(quoted="GBp", held="GBP", account=""):
    return f"""
instruments."VOD.L" = {{ step = 1, price = 450, tick = "0.5", currency = "{quoted}" }}
instruments."VUSA.L" = {{ step = 1, price = 80, currency = "{held}" }}
[accounts.paper]
currency = "{held}"
cash = 10000
{account}
"""


HOLDING = 'positions."VOD.L" = { quantity = 100, avg_price = 400 }'


@pytest.mark.parametrize(("quoted", "held"), [("GBp", "GBP"), ("GBX", "GBP"), ("ZAc", "ZAR"), ("ILA", "ILS")])
def test_a_share_at_450_pence_costs_four_pounds_fifty(quoted, held):
    core = Core(config(quoted, held, HOLDING))
    view = portfolio_view(core.ledger, "paper")
    assert (view.equity, view.positions[VOD].unrealised_pnl) == (10450, 50)
    assert verdict(core, buy(VOD, notional=900))["order"]["quantity"] == "200"
    core.tick(VOD, 500)
    core.submit(sell(VOD, pct=100))
    assert (core.portfolio().cash, replayed(core)[0]) == (10000 - 900 + 1500, [])


@pytest.mark.parametrize("held", ["GBX", "GBp"])
def test_an_account_in_pence_converts_nothing(held):
    core = Core(config("GBp", held))
    assert outcome(core, buy(VOD, quantity=10, limit_price=450)) == "admitted"
    assert (core.ledger.accounts["paper"].currency, core.portfolio().cash) == ("GBX", 5500)


@pytest.mark.parametrize(
    "terms",
    [
        *({"limit_price": it} for it in ("440p", "440 pence", "440 GBp", "GBX 440", "£4.40", "4.4 GBP", "4.4 pounds")),
        {"limit_price": 440, "currency": "GBp"},
        {"limit_price": 4.4, "currency": "GBP"},
        {"limit_price": "440p", "currency": "GBX"},
    ],
)
def test_a_price_that_names_its_unit_is_read(terms):
    core = Core(config())
    assert verdict(core, buy(VOD, quantity=100, **terms))["order"]["limit_price"] == "4.4"
    core.tick(VOD, "440.5")
    assert core.portfolio().cash == 10000
    core.tick(VOD, 440)
    assert core.portfolio().cash == 9560


@pytest.mark.parametrize(
    ("action", "code"),
    [
        *(
            (buy(VOD, quantity=1, **{key: 440}), "unit_ambiguous")
            for key in ("limit_price", "stop_loss", "take_profit")
        ),
        (buy(VOD, quantity=1, limit_price=4.4), "unit_ambiguous"),
        (buy("VOD", quantity=1, limit_price=440), "unit_ambiguous"),
        (buy(VOD, quantity=1, limit_price="440 GBP"), "unit_ambiguous"),
        (sell(VOD, quantity=1, limit_price="4.6p", currency="GBP"), "unit_ambiguous"),
        (sell(VOD, quantity=1, limit_price="4.5p"), "unit_ambiguous"),
        (buy(VOD, quantity=1, take_profit="£500"), "unit_ambiguous"),
        (buy(VOD, notional=900, currency="GBp"), "unit_ambiguous"),
        (buy(VOD, quantity=1, limit_price="440 gbp"), "price_invalid"),
        (buy(VOD, quantity=1, limit_price="£440p"), "price_invalid"),
        (buy(VOD, quantity=1, limit_price="$4.40"), "unit_ambiguous"),
        (buy(VOD, quantity=1, limit_price="440.2p"), "price_off_tick"),
        (buy(VOD, quantity=1, currency="USD"), "unknown_field"),
        (buy("VUSA.L", quantity=1, limit_price="7900p"), "not_representable"),
        (buy("VUSA.L", quantity=1, limit_price=79), "admitted"),
        (buy(VOD, notional="£900", stop_loss="5%"), "admitted"),
        ({"ticker": VOD, "action": "set_exits", "stop_loss": 4.2}, "unit_ambiguous"),
        ({"ticker": VOD, "action": "set_exits", "take_profit": "500 GBP"}, "unit_ambiguous"),
    ],
)
def test_a_price_that_could_be_either_is_refused(action, code):
    assert outcome(Core(config(account=HOLDING)), action) == code


def test_an_ignored_currency_field_cannot_pass_pence_for_pounds():
    core = Core(config("GBP", account='ignore_fields = ["currency"]'))
    assert outcome(core, buy("VUSA.L", quantity=1, limit_price=7900, currency="GBp")) == "not_representable"


def test_a_stop_fires_at_its_level_whoever_set_it():
    core = Core(config())
    id = verdict(core, buy(VOD, quantity=100, stop_loss="420p"))["order"]["id"]
    with pytest.raises(Problem, match="430 GBX"):
        core.run(move_exit, "paper", id, {"stop_loss": "430"}, "ada")
    core.run(move_exit, "paper", id, {"stop_loss": "430p"}, "ada")
    core.tick(VOD, 431)
    assert core.portfolio().quantity(VOD) == 100
    core.tick(VOD, 430)
    assert core.portfolio().cash == 9980


@pytest.mark.parametrize(("level", "code"), [(420, "unit_ambiguous"), ("420p", "admitted")])
def test_a_dialects_hold_that_moves_a_stop_names_its_unit_too(level, code):
    core = Core(config(account=HOLDING))
    body = json.dumps([{"coin": VOD, "signal": "hold", "stop_loss": level}]).encode()
    assert outcomes(json.loads(core.run(decide, Submission("paper", body, Labels(), dialect="nof1")).body)) == [code]
    stops = [it.stop_loss for it in core.ledger.accounts["paper"].exits.values()]
    assert stops == [Decimal("4.2")] * (code == "admitted")


def test_the_schema_lets_a_model_name_the_unit():
    told = instructions(Core(config()).ledger, "paper", MONDAY)
    jsonschema.validate({"reasoning": "", "actions": [buy(VOD, quantity=1, limit_price="440 GBX")]}, told.schema)
    assert '"450 GBX" is "4.5 GBP"' in told.prompt


def test_a_strategy_needs_an_account_in_pence():
    rule = {"name": "a", "ticker": VOD, "timeframe": "5m", "direction": "long", "size": {"quantity": 1}}
    rule |= {"entry": {"left": "close", "op": ">", "right": 450}, "stop_loss": "2%"}
    pounds, pence = (
        examine_strategy(parse_config(config(held=it)).policy, "paper", json.dumps(rule)) for it in ("GBP", "GBX")
    )
    assert (pounds.strategy, pounds.findings[0].code, pence.strategy.ticker) == (None, "quoted_in_subunits", VOD)


def test_a_backtest_takes_quotes_in_pence_from_the_first(tmp_path):
    (path := tmp_path / "gateway.toml").write_text(config(account=HOLDING))
    run = ordergate.Backtest(path, account="paper")
    run.at("2026-03-02T14:30:00Z", quotes={VOD: "500"})
    run.at("2026-03-02T14:31:00Z", quotes={VOD: "510"})
    assert (run.report().start_equity, run.report().final_equity) == (10500, 10510)


def test_a_unit_that_is_no_hundredth_of_the_currency_is_refused():
    with pytest.raises(ConfigError, match="quoted_in"):
        parse_config('instruments.A = { step = 1, currency = "USD", quoted_in = "GBX" }')


@pytest.mark.parametrize("held", ["GBP", "GBp"])
def test_a_store_that_took_pence_for_pounds_opens_and_keeps_its_stops_in_their_unit(held):
    core = Core(config("GBP", "GBP"))  # As earlier versions read both files.
    core.tick(VOD, 450)
    core.submit(buy(VOD, quantity=10, stop_loss=420))
    file = parse_config(config("GBp", held)).policy
    assert any("sells only" in it for it in core.run(apply_file, file, "start", "keep").warnings)
    assert core.tick(VOD, 440).suspect == ()
    assert (outcome(core, buy(VOD, quantity=1)), core.portfolio().quantity(VOD)) == ("reduce_only", 10)
    core.tick(VOD, 420)
    assert core.portfolio().cash == 9700
    core.run(apply_file, file, "start", "keep")
    expected = ("admitted", 9280) if held == "GBP" else ("currency_mismatch", 9700)
    assert (outcome(core, buy(VOD, quantity=100)), core.portfolio().cash) == expected


def test_a_reload_cannot_change_the_unit_under_a_position():
    core = Core(config(account=HOLDING))
    policy = core.ledger.policy
    changed = replace(policy, instruments=policy.instruments | {VOD: replace(policy.instruments[VOD], quoted_in=None)})
    with pytest.raises(Problem, match="changes the unit"):
        core.run(adopt_policy, changed, "ada")


def test_a_server_speaks_pence_to_its_feed_and_its_operator(tmp_path):
    with Gateway(tmp_path, config()) as gateway:
        gateway.call("PUT", "/v1/quotes", {VOD: {"bid": "449.5", "ask": "450"}})
        assert gateway.get("/v1/quotes")[VOD]["bid"] == "449.5"
        assert gateway.call("PUT", "/v1/policy", gateway.get("/v1/policy")).body["changed"] is False
        assert "450 GBX" in Chat(gateway)("buy 100 VOD.L at 450")["reply"]
        for words in ("buy 100 VOD.L at 450p, stop at 420p", "buy £450 of VOD.L at £4.50 with a stop at 420 GBp"):
            say = Chat(gateway)
            assert "limit price 4.5 GBP" in say(words)["reply"]
            say("yes")
        books = gateway.get("/v1/accounts/paper/portfolio")
        assert (books["cash"], [it["stop_loss"] for it in books["exits"]]) == ("9100", ["4.2", "4.2"])


def test_a_backtest_over_bars_is_refused():
    with pytest.raises(Problem, match='currency = "GBX"'):
        backtest_responses(parse_config(config()).policy, "paper", [], {VOD: None})


@pytest.mark.parametrize("how", ["from_file", "over HTTP"])
@pytest.mark.parametrize(("old", "new"), [("GBp", "GBP"), ("GBP", "GBp"), ("GBp", None)])
def test_force_cannot_change_the_unit_until_the_position_is_closed(how, old, new):
    core = Core(config(old))
    core.tick(VOD, 450)
    core.submit(buy(VOD, quantity=10, stop_loss="5%"))
    lines = (it for it in config(new).splitlines() if new or VOD not in it)
    change = (adopt_policy, parse_config("\n".join(lines)).policy, "ada")
    with pytest.raises(Problem, match="even by force"):
        core.run(*change, from_file=how == "from_file", force=True)
    core.tick(VOD, 450)
    assert (core.portfolio().quantity(VOD), portfolio_view(core.ledger, "paper").equity) == (10, 10000)
    core.submit(sell(VOD, pct=100))
    assert core.run(*change, from_file=how == "from_file") == 2


@pytest.mark.parametrize(
    ("terms", "result"),
    [
        ({"quantity": 10, "limit_price": "450p", "stop_loss": "420 GBX"}, ("admitted", 5500)),
        ({"quantity": 10, "limit_price": 450, "currency": "GBp"}, ("admitted", 5500)),
        ({"notional": "4500 GBp"}, ("admitted", 5500)),
        ({"notional": "4500 GBP"}, ("not_representable", 10000)),
        ({"notional": 45, "currency": "GBP"}, ("not_representable", 10000)),
        ({"quantity": 10, "limit_price": "450p", "currency": "GBP"}, ("unit_ambiguous", 10000)),
    ],
)
def test_an_account_in_pence_reads_an_amount_that_says_pence(terms, result):
    core = Core(config(held="GBX"))
    assert (outcome(core, buy(VOD, **terms)), core.portfolio().cash) == result


def test_a_comma_parts_thousands_beside_an_english_sign_only():
    core = Core(config())
    order = verdict(core, buy(VOD, notional="£1,000", limit_price="1,250p"))["order"]
    assert (order["quantity"], order["limit_price"]) == ("80", "12.5")
    assert outcome(Core(config("ZAc", "ZAR")), buy(VOD, notional="R 1,000")) == "size_invalid"
