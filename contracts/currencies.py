"""The currencies whose prices are quoted in hundredths, as London's are in pence."""

from decimal import Decimal

from msgspec import Struct

from contracts.amounts import EXACT, plain


class Subunit(Struct, frozen=True):
    code: str
    currency: str
    marks: tuple[str, ...]
    """What stands beside a price in it, in lower case."""
    currency_marks: tuple[str, ...]
    cased_code: str | None = None
    """A spelling that feeds use, in which the case matters."""

    def unit_of(self, mark: str) -> str | None:
        """Its code or its currency's. None for "gbp", which may be either once its case is lost."""
        if mark == self.cased_code or mark.lower() in self.marks:
            return self.code
        return self.currency if mark == self.currency or mark.lower() in self.currency_marks else None


_ALL = (
    Subunit("GBX", "GBP", ("gbx", "p", "pence"), ("£", "pound", "pounds"), "GBp"),
    Subunit("ZAC", "ZAR", ("zac", "c", "cents"), ("zar", "r", "rand")),
    Subunit("ILA", "ILS", ("ila", "agorot"), ("ils", "₪", "shekel", "shekels")),
)
SUBUNITS = {it.code: it for it in _ALL}
SUBUNIT_OF = {it.currency: it for it in _ALL}
_CASED = {it.cased_code: it.code for it in _ALL}


def currency_code(written: str) -> str:
    """In capitals, except that "GBp" is GBX."""
    return _CASED.get(written) or written.upper()


def from_subunits(amount: Decimal) -> Decimal:
    return Decimal(plain(amount.scaleb(-2, EXACT)))


def to_subunits(amount: Decimal) -> Decimal:
    return Decimal(plain(amount.scaleb(2, EXACT)))
