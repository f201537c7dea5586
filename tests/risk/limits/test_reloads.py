"""A new policy sheds no protection, and no change that was made to the last one, without saying so."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from contracts.problems import Problem
from gateway.config import ConfigError, parse_config
from gateway.config.spelling import ticker_warnings
from gateway.core.policy import adopt_policy, apply_file
from tests.harness import Core, buy
from tests.risk.limits.shorthand import outcome, put, state

SPY, TSLA = 'SPY = { step = "1", price = "500" }\n', 'TSLA = { step = "1", price = "200" }\n'
FILE = f"[instruments]\n{SPY}{TSLA}[accounts.paper]\ncash = 100000\n"
RENAMED = FILE.replace("accounts.paper", "accounts.desk")
MISHAPS = {
    "renamed": RENAMED,
    "removed": FILE.partition("[accounts")[0],
    "empty": "",
    "unlisted": FILE.replace(SPY, ""),
    "renamed and unlisted": RENAMED.replace(SPY, ""),
    "now an alias": FILE.replace(SPY, '"SPY.US" = { step = "1", aliases = ["SPY"] }\n'),
    "another currency": FILE.replace('price = "500"', 'currency = "EUR"'),
    "larger lots": FILE.replace('SPY = { step = "1"', 'SPY = { step = "100"'),
}
each_mishap = pytest.mark.parametrize("file", MISHAPS.values(), ids=MISHAPS)


def protected(file=FILE):
    core = Core(file)
    core.submit(buy("SPY", quantity=10, stop_loss=480))
    return core


def apply(core, file, if_at_stake="refuse", **options):
    return core.run(apply_file, parse_config(file).policy, "test", if_at_stake, **options)


def change(core, file):
    """As over HTTP."""
    core.run(adopt_policy, parse_config(file).policy, "ada")


@each_mishap
@pytest.mark.parametrize("way", [apply, change])
def test_a_change_that_would_strand_a_stop_is_refused(file, way):
    core = protected()
    with pytest.raises(Problem, match="a stop on 10 SPY at 480; a position of 10 SPY") as refusal:
        way(core, file)
    assert (refusal.value.code, core.ledger.revision) == ("protection_at_stake", 1)


@each_mishap
def test_with_nothing_at_stake_it_applies(file):
    assert apply(core := Core(FILE), file).warnings == ()
    assert core.ledger.policy == parse_config(file).policy


@each_mishap
def test_a_start_up_warns_and_the_stop_still_fires(file):
    core = protected()
    for _ in range(2):
        assert "a stop on 10 SPY at 480" in apply(core, file, "keep").warnings[0]
    assert outcome(core, buy("SPY", quantity=1)) == "reduce_only"
    core.quote("SPY", 470)
    assert core.portfolio().quantity("SPY") == 0
    assert apply(core, file, "keep").warnings == ()
    assert (core.ledger.policy, core.ledger.controls) == (parse_config(file).policy, {})


@each_mishap
def test_mending_the_file_puts_everything_back(file):
    core = protected()
    change(core, f"{FILE}limits.max_order_notional = 600")
    apply(core, file, "keep")
    assert apply(core, FILE).kept == ('accounts.paper.limits.max_order_notional = "600"',)
    assert [outcome(core, buy("SPY", quantity=it)) for it in (2, 1)] == ["max_order_notional", "admitted"]


def test_a_forced_removal_says_what_it_leaves_at_each_start():
    core = protected()
    core.submit(buy("TSLA", quantity=1, limit_price=1))
    for if_at_stake in ("force", "keep"):
        (warning,) = apply(core, MISHAPS["removed"], if_at_stake).warnings
        assert "a stop on 10 SPY at 480" in warning and "max_total_exposure" in warning
    assert core.ledger.policy.accounts == core.ledger.accounts["paper"].orders == {}


@pytest.mark.parametrize("if_at_stake", ["keep", "force"])
def test_a_rename_sheds_no_breaker(if_at_stake):
    limit = "limits.max_daily_loss_pct = 1"
    core = protected(FILE + limit)
    core.quote("SPY", 390)
    with pytest.raises(Problem, match="the state reducing, tripped by max_daily_loss_pct"):
        apply(core, RENAMED + limit)
    apply(core, RENAMED + limit, if_at_stake)
    assert outcome(core, buy("SPY", quantity=1), account="desk") == "reduce_only"
    put(core, "active", name="desk")
    assert outcome(core, buy("SPY", quantity=1), account="desk") == "admitted"


def test_a_breaker_that_trips_on_a_kept_account_outlasts_the_keeping():
    core = protected(f"{FILE}limits.max_daily_loss_pct = 0.1")
    apply(core, "", "keep")
    core.quote("SPY", 485)
    core.quote("SPY", 500)
    apply(core, f"{FILE}limits.max_daily_loss_pct = 0.1")
    assert state(core) == "reducing"


def test_a_days_loss_a_working_order_and_a_halt_are_each_at_stake():
    lost = protected(f"{FILE}limits.max_daily_loss_pct = 5")
    lost.quote("SPY", 470)
    (resting := Core(FILE)).submit(buy("SPY", quantity=1, limit_price=1))
    put(halted := Core(FILE), "halted", "ticker", "SPY")
    for core, file, what in (
        (lost, RENAMED, "a loss of 300 today"),
        (resting, MISHAPS["unlisted"], "a working order to buy 1 SPY"),
        (halted, MISHAPS["now an alias"], "sheds the state halted"),
    ):
        with pytest.raises(Problem, match=what):
            apply(core, file)


def test_a_stop_on_a_restricted_ticker_is_named():
    assert apply(protected(), f'{FILE}limits.restricted = ["SPY"]').warnings == (
        "paper has stops on SPY, which cannot sell while restricted",
    )


_KEYS = ["max_order_notional", "min_cash_pct", "tickers.SPY.max_position_pct", "tickers.SPY.max_order_notional"]
_KEYS += ['max_total_exposure."*"', "SPY", "TSLA"]
_VERSIONS = st.fixed_dictionaries({key: st.sampled_from([None, 1, 1 if key.isupper() else 2]) for key in _KEYS})


def written(values):
    lines = [f"limits.{key} = {value}" for key, value in values.items() if value and not key.isupper()]
    return FILE + "\n".join([*lines, f"limits.restricted = {[it for it in ('SPY', 'TSLA') if values[it]]}"])


@given(_VERSIONS, _VERSIONS, _VERSIONS)
def test_each_setting_is_as_whoever_changed_it_last_left_it(first, changed, second):
    core = Core(written(first))
    change(core, written(changed))
    adopted = apply(core, written(second))
    latest = {key: changed[key] if second[key] == first[key] else second[key] for key in _KEYS}
    assert core.ledger.policy == parse_config(written(latest)).policy
    overruled = [key for key in _KEYS if first[key] != changed[key] != latest[key]]
    dropped = [it for it in adopted.warnings if "is dropped" in it]
    assert len(dropped) == len(overruled)
    assert all(key.replace('"', "") in "".join(dropped) for key in overruled)
    assert not apply(core, written(second)).changed


def test_a_change_that_no_longer_fits_is_named_and_takes_no_other_with_it():
    core = Core(FILE)
    change(core, f"{FILE}limits = {{ min_cash_pct = 5, tickers.TSLA.min_hold = 60, max_orders_per_day = 3 }}")

    def fault(policy):
        return "TSLA is not listed" if policy.accounts["paper"].limits.tickers else None

    adopted = apply(core, FILE.replace(TSLA, ""), fault=fault)
    assert len(adopted.kept) == 2 and "tickers.TSLA.min_hold" in adopted.warnings[0]
    dropped = apply(core, RENAMED).warnings
    assert len(dropped) == 2 and all("gone from the file" in it for it in dropped)


def test_the_file_alone_can_be_asked_for():
    change(core := Core(FILE), f"{FILE}limits.min_cash_pct = 5")
    assert "min_cash_pct" in apply(core, FILE, file_only=True).warnings[0]
    assert core.ledger.policy == parse_config(FILE).policy


@pytest.mark.parametrize(
    ("text", "where"),
    [
        ('limits.restricted = ["TLSA"]', "accounts.paper.limits.restricted"),
        ('[limits]\nrestricted = ["TLSA"]', "limits.restricted"),
        ("limits.tickers.TLSA.max_position_pct = 1", "accounts.paper.limits.tickers"),
        ("limits.max_total_exposure.TLSA = 1", "accounts.paper.limits.max_total_exposure"),
        ('[groups]\ncars = ["TLSA"]', "groups.cars"),
    ],
)
def test_a_misspelt_ticker_is_named_with_its_likely_fix(text, where):
    policy = parse_config(f"unlisted_step = 1\n{FILE}{text}").policy
    (warning,) = ticker_warnings(policy, ())
    assert warning.startswith(f"{where}: TLSA") and warning.endswith("did you mean TSLA?")
    assert list(ticker_warnings(replace(policy, instruments={}), {"TSLA"})) == [warning]
    assert list(ticker_warnings(policy, {"TLSA"})) == []
    if "restricted" not in text:
        with pytest.raises(ConfigError, match="did you mean TSLA"):
            parse_config(FILE + text)


def test_an_empty_file_sheds_no_limit_that_only_the_store_has():
    change(core := Core(FILE), f"{FILE}limits.max_orders_per_day = 3")
    with pytest.raises(Problem, match="limits that were set over HTTP"):
        apply(core, "")
    assert apply(core, "# nothing", "keep").warnings
    apply(core, FILE, "keep")
    assert (core.ledger.policy.accounts["paper"].limits.max_orders_per_day, state(core)) == (3, "active")


@pytest.mark.parametrize("way", ["refuse", "keep"])
def test_a_file_that_was_cut_short_names_the_limits_that_it_lifts(way):
    rest = "limits.tickers.SPY.min_hold = 60\n[limits]\nmax_daily_loss_pct = 3\nmin_cash_pct = 0\n"
    core = Core(f"{FILE}limits.min_cash_pct = 5\n{rest}")
    warnings = apply(core, f"{FILE}limits.min_cash_pct = 5", way).warnings
    assert warnings == ("paper no longer has these limits: max_daily_loss_pct, min_hold",)


def test_a_stop_keeps_the_alias_that_its_feed_may_use():
    (core := protected(FILE.replace('price = "500"', 'price = "500", aliases = ["SPY.US"]'))).tick("SPY.US", 500)
    with pytest.raises(Problem, match=r"loses the alias SPY\.US.*a stop on 10 SPY at 480"):
        apply(core, FILE)
    assert "loses the alias" in apply(core, FILE, "keep").warnings[0]
    core.tick("SPY.US", 470)
    assert core.portfolio().quantity("SPY") == 0
    assert apply(core, FILE).warnings == ()


def test_lifting_another_state_does_not_let_a_kept_account_buy():
    apply(core := protected(), "", "keep")
    put(core, "halted")
    put(core, "active")
    assert outcome(core, buy("SPY", quantity=1)) == "reduce_only"
    apply(core, FILE)
    assert outcome(core, buy("SPY", quantity=1)) == "admitted"
