"""The books are exact however many digits they need, whatever a user's own code does to its decimal context."""

from decimal import DefaultContext, localcontext
from fractions import Fraction

import pytest

from tests.harness import CONFIG, Core, Gateway, buy

PRICE, QUANTITY = "1234.567890123456789012", "12.345678901234567891"
FINE = CONFIG.replace("[instruments]", '[instruments]\nFINE = { step = "0.000000000000000001" }')
MEDDLING = "import decimal\n\ndecimal.getcontext().prec = 3\n\ndef rule(order):\n    decimal.getcontext().prec = 2\n"


def test_a_server_books_every_digit_and_reads_it_back_after_a_restart(tmp_path):
    (tmp_path / "house.py").write_text(MEDDLING)
    config, cash = FINE + '[limits]\nrules.mine = "house:rule"', 100000 - Fraction(PRICE) * Fraction(QUANTITY)
    with Gateway(tmp_path, config) as gateway:
        gateway.call("PUT", "/v1/quotes", {"FINE": PRICE})
        # A large body is read in another thread.
        large = buy("FINE", quantity=QUANTITY, reason="x" * 20000)
        assert gateway.submit(large, query="?dry_run=true")["status"] == gateway.submit(large)["status"] == "admitted"
        assert Fraction(gateway.get("/v1/accounts/paper/portfolio")["cash"]) == cash
    with Gateway(tmp_path, config) as gateway:
        assert Fraction(gateway.get("/v1/accounts/paper/portfolio")["cash"]) == cash


def test_the_core_refuses_to_run_with_pythons_usual_digits():
    core = Core()
    with localcontext(DefaultContext), pytest.raises(RuntimeError, match="not exact"):
        core.submit(buy("SPY", pct=1))
