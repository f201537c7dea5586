import threading
from decimal import Decimal

import pytest

from gateway.config import ConfigError, load_config
from gateway.core.policy import adopt_policy
from ordergate import ProposedOrder
from tests.api.team import set_state
from tests.harness import MONDAY, Core, Gateway, buy, eventually, outcomes, sell
from tests.risk.limits.shorthand import limited, policy, verdict

SEEN = []
RELEASED = threading.Event()


def remember(order):
    SEEN.append(order)


def hang(order):
    SEEN.append(order)
    RELEASED.wait()


def ruled_by(folder, body, more=""):
    (folder / "house.py").write_text(f"import decimal, sys\n\ndef rule(order):\n    {body}\n")
    (folder / "gateway.toml").write_text(policy(f'rules.mine = "house:rule"\n{more}'))
    core = Core()
    core.run(adopt_policy, load_config(folder / "gateway.toml").policy, "test")
    return core


def test_a_rule_beside_the_file_blocks_with_its_reason(tmp_path):
    core = ruled_by(tmp_path, "return 'no gold' if order.ticker == 'GLD' else None")
    blocked, passed = core.submit(sell("GLD", pct=1), sell("TLT", pct=1))["verdicts"]
    assert (blocked["code"], blocked["reason"], blocked["breach"]) == ("custom_rule", "mine: no gold", {"name": "mine"})
    assert passed["status"] == "admitted"


def test_an_installed_rule_sees_the_order_and_the_account():
    SEEN.clear()
    core = limited('rules.mine = "tests.risk.limits.test_rules:remember"')
    core.submit(buy("SPY", quantity=2), sell("GLD", pct=50, limit_price=1), bot="a")
    held = {"GLD": 100, "TLT": 200, "AAPL": 40}
    assert SEEN[1] == ProposedOrder("paper", "a", MONDAY, "GLD", "sell", 50, 1, 10000, 1, 99000, 150000, held)


@pytest.mark.parametrize("body", ["raise KeyError('hunter2')", "sys.exit('hunter2')", "return False", "return True"])
def test_a_rule_that_fails_blocks_and_gives_nothing_away(tmp_path, body):
    decision = ruled_by(tmp_path, body).submit(buy("SPY", pct=1), sell("GLD", pct=1))
    assert outcomes(decision) == ["rule_failed"] * 2
    assert "hunter2" not in str(decision)


@pytest.mark.parametrize("body", ["return 'no'", "raise KeyError"])
def test_a_rule_in_shadow_mode_is_only_recorded(tmp_path, body):
    admitted = verdict(ruled_by(tmp_path, body, 'shadow = ["mine"]'), buy("SPY", pct=1))
    assert (admitted["status"], admitted["shadow"]) == ("admitted", [{"name": "mine"}])


def test_a_rule_cannot_change_the_books_or_their_arithmetic(tmp_path):
    core = ruled_by(tmp_path, "decimal.getcontext().prec = 2; order.positions.clear()")
    core.submit(buy("SPY", quantity="1.2345"))
    assert (core.portfolio().cash, core.portfolio().quantity("GLD")) == (Decimal("99382.75"), 100)


def test_a_file_that_does_not_compile_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"rules\.mine: cannot load .*house\.py \(SyntaxError"):
        ruled_by(tmp_path, "return (")


def test_a_rule_that_hangs_is_called_once_blocks_by_name_and_holds_no_stop(monkeypatch):
    monkeypatch.setattr("gateway.risk.limits.custom._SECONDS_FOR_A_BATCH", 0.05)
    core = limited()
    core.submit(buy("SPY", quantity=2, stop_loss=450))
    core.configure(policy('rules.mine = "tests.risk.limits.test_rules:hang"'))
    SEEN.clear()
    try:
        for _ in range(2):
            assert outcomes(core.submit(buy("TLT", pct=1), sell("GLD", pct=1))) == ["rule_failed"] * 2
        core.quote("SPY", 440)
        assert (core.portfolio().quantity("SPY"), len(eventually(lambda: SEEN))) == (0, 1)
    finally:
        RELEASED.set()
    eventually(lambda: verdict(core, buy("TLT", pct=1))["status"] == "admitted")


def test_a_halt_and_a_shutdown_get_past_a_rule_that_hangs(tmp_path):
    (tmp_path / "house.py").write_text("import time\n\ndef rule(order):\n    time.sleep(3600)\n")
    with Gateway(tmp_path, policy('rules.mine = "house:rule"')) as gateway:
        assert outcomes(gateway.submit(buy("SPY", pct=1))) == ["rule_failed"]
        assert set_state(gateway, "", "halted").status == 200
        gateway.process.terminate()
        assert gateway.process.wait(20) == 0
