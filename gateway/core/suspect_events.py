"""Journals that a quote became suspect, so that people can be told. The quotes themselves are not journalled."""

from datetime import datetime, timedelta
from decimal import Decimal

from gateway.core.events import Event
from gateway.core.ledger import Ledger

QUIET_FOR = timedelta(minutes=15)
"""A feed that keeps glitching on a ticker makes one entry in this time."""


class QuoteSuspected(Event, frozen=True, tag="QuoteSuspected"):
    ticker: str
    price: Decimal
    believed: Decimal

    def apply(self, ledger: Ledger, time: datetime) -> None:
        recent = {ticker: at for ticker, at in ledger.suspected.items() if abs(time - at) < QUIET_FOR}
        ledger.suspected = recent | {self.ticker: time}
