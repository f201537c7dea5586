from decimal import Decimal as D

import pytest

from contracts.brokers import AssetRules, Holdings
from gateway.core.decide import Submission, dry_run
from gateway.core.reconcile import learn_rules, reconcile
from tests.harness import Core, batch, buy


@pytest.mark.parametrize(("ours", "theirs", "quantity"), [("5", "2", 10), ("0.001", "1", 19), ("4", "0.5", 16)])
def test_a_quantity_fits_both_the_configured_step_and_the_brokers(ours, theirs, quantity):
    core = Core(f'[instruments]\nSPY.step = "{ours}"\n[accounts.main]\nexecutor = "venue"')
    core.run(reconcile, "main", Holdings(D(1000), {}, frozenset()), ())
    core.run(learn_rules, "main", {"SPY": AssetRules({"day": D(theirs)})})
    core.quote("SPY", "1")
    (verdict,) = dry_run(core.ledger, core.now, Submission("main", batch(buy("SPY", quantity="19.9")))).verdicts
    assert verdict.order.quantity == quantity
