import pytest

from contracts.problems import Problem
from gateway.core.decide import Submission, decide
from gateway.core.records import Labels
from tests.harness import buy, outcomes, sell
from tests.risk.limits.shorthand import limited, outcome, put, state, verdict, working

OTHER = '[accounts.other]\ncash = "9000"\npositions.GLD = { quantity = "9", avg_price = "1" }\n'
SENDERS = [("paper", "a", "GLD"), ("paper", "a", "TLT"), ("paper", "b", "GLD"), ("other", "a", "GLD")]
SCOPES = [
    ("all", "", [True, True, True, True]),
    ("account", "paper", [True, True, True, False]),
    ("bot", "a", [True, True, False, True]),
    ("ticker", "GLD", [True, False, True, True]),
]


def rest_on_both_sides(core, account, bot, ticker):
    actions = buy(ticker, quantity=1, limit_price=1), sell(ticker, quantity=1, limit_price=999)
    return [verdict(core, action, account=account, bot=bot) for action in actions]


@pytest.mark.parametrize(("scope", "name", "covered"), SCOPES)
@pytest.mark.parametrize(("to", "codes"), [("halted", ["halted", "halted"]), ("reducing", ["reduce_only", None])])
def test_a_state_stops_and_cancels_what_it_covers_and_nothing_else(scope, name, covered, to, codes):
    core = limited(more=OTHER)
    placed = [rest_on_both_sides(core, *sender) for sender in SENDERS]
    put(core, to, scope, name)
    for sender, before, is_covered in zip(SENDERS, placed, covered, strict=True):
        expected = codes if is_covered else [None, None]
        orders = core.ledger.accounts[sender[0]].orders
        assert [it["order"]["id"] in orders for it in before] == [code is None for code in expected]
        assert [it.get("code") for it in rest_on_both_sides(core, *sender)] == expected
    put(core, "active", scope, name)
    assert [it["status"] for sender in SENDERS for it in rest_on_both_sides(core, *sender)] == ["admitted"] * 8


def test_the_strictest_state_wins_and_says_who_and_why():
    core = limited()
    put(core, "reducing")
    put(core, "halted", "all", "")
    assert verdict(core, buy("SPY", pct=1))["reason"] == "all trading is halted, by ada: a drill"
    assert outcome(core, {"ticker": "SPY", "action": "hold"}) == "admitted"
    put(core, "active", "all", "")
    assert outcome(core, buy("SPY", pct=1)) == "reduce_only"


def test_whoever_may_not_loosen_can_still_tighten():
    core = limited()
    assert [put(core, to, may_loosen=False).state for to in ("reducing", "halted")] == ["reducing", "halted"]
    for to in ("reducing", "active"):
        with pytest.raises(Problem, match="only an operator"):
            put(core, to, may_loosen=False)


def test_an_alias_does_not_get_past_a_halt():
    core = limited()
    put(core, "halted", "ticker", "BTC-USD")
    assert outcome(core, buy("btcusd", pct=1)) == "halted"


@pytest.mark.parametrize(("scope", "name"), [("bot", "a"), ("ticker", "SAN.PA")])
def test_an_answer_does_not_get_past_a_later_halt(scope, name):
    core = limited()
    pending = verdict(core, buy("SAN", pct=1), bot="a")
    put(core, "halted", scope, name)
    assert outcomes(core.answer(pending, "SAN.PA", by="ada")) == ["halted"]


QUARANTINE = 'quarantine = { rejections = 3, window = "10m" }'
BAD = buy("SPY", pct=0)


@pytest.mark.parametrize(("microseconds", "expected"), [(-1, "halted"), (0, "active")])
def test_a_bot_is_quarantined_for_rejections_within_the_window(microseconds, expected):
    core = limited(QUARANTINE)
    core.submit(BAD, buy("QQQ", quantity=1, limit_price=1), bot="a")
    core.submit(BAD, BAD, bot="b")
    core.wait(minutes=10, microseconds=microseconds)
    core.run(decide, Submission("paper", b"I would rather not say.", Labels("a")))
    core.submit(BAD, bot="a")
    assert (state(core, "bot a"), state(core, "bot b"), state(core)) == (expected, "active", "active")
    assert working(core) == ([] if expected == "halted" else ["buy QQQ"])


def test_a_resumed_bot_starts_with_a_clean_sheet():
    core = limited(QUARANTINE)
    for _ in range(5):
        core.submit(BAD, bot="a")
    assert "quarantined after 3 rejections" in verdict(core, buy("SPY", pct=1), bot="a")["reason"]
    put(core, "active", "bot", "a")
    core.submit(BAD, BAD, bot="a")
    assert state(core, "bot a") == "active"


def test_the_account_stands_in_for_a_bot_without_a_name():
    core = limited(QUARANTINE)
    core.submit(BAD, BAD, BAD)
    assert state(core) == "halted"


def test_a_feed_or_a_breaker_never_quarantines_a_bot_out_of_its_exit():
    core = limited(f"{QUARANTINE}\nmax_daily_loss_pct = 1")
    core.quote("GLD", "100")
    for _ in range(3):
        codes = outcomes(core.submit(buy("SPY", pct=1), buy("IWM", pct=1), bot="a"))
        assert codes == ["max_daily_loss_pct", "no_quote"]
    assert outcome(core, sell("GLD", pct=100), bot="a") == "admitted"
