"""Does for a paper account what a broker does unasked: charges for what it holds, and liquidates."""

from datetime import UTC, datetime

from contracts.amounts import ZERO
from contracts.market import Quote
from gateway.core.margin_events import Charged, Financed, Liquidated
from gateway.core.orders import cancel_each
from gateway.core.transaction import Transaction
from gateway.risk.holdings import holdings_of
from gateway.risk.market import Market
from portfolio.kinds import Rates

_EPOCH = datetime.fromtimestamp(0, UTC)


def charge_financing(tx: Transaction, name: str) -> None:
    """Charge each position for the periods that have ended. This runs before every trade, so it was held for all."""
    account, settings = tx.ledger.accounts[name], tx.ledger.settings(name)
    kind, since = account.portfolio.accounting, account.financed_until
    period = kind.financing_period(settings.funding_interval)
    if not (period and since and account.portfolio.positions):
        return
    if (periods := (tx.now - _EPOCH) // period - (since - _EPOCH) // period) <= 0:
        return
    market = Market(tx.ledger, name)
    for ticker, position in list(account.portfolio.positions.items()):
        if (instrument := tx.ledger.policy.instrument(ticker)) is None:
            continue
        quote = market.quote(ticker)
        quoted = quote.funding_rate_pct if quote else None
        rates = Rates(instrument.funding_rate_pct if quoted is None else quoted, instrument.borrow_rate_pct)
        if amount := kind.financing(position, position.value(quote) * periods, rates):
            tx.emit(Charged(name, ticker, amount))
    tx.emit(Financed(name))


def liquidate(tx: Transaction, name: str) -> None:
    """Close each isolated position whose mid price is past its liquidation price."""
    books = tx.ledger.accounts[name].portfolio
    if below := holdings_of(tx.ledger, name, books, True).below_maintenance:
        market = Market(tx.ledger, name)
        for ticker in [it for it in books.positions if it in below]:
            if (quote := market.quote(ticker)) and not quote.suspect:
                close_out(tx, name, ticker, quote)


def close_out(tx: Transaction, name: str, ticker: str, quote: Quote) -> None:
    cancel_each(tx, name, lambda it: it.order.ticker == ticker, "its position was liquidated")
    books = tx.ledger.accounts[name].portfolio
    position = books.positions[ticker]
    price = quote.ask if position.quantity < ZERO else quote.bid
    value = position.quantity * price
    fee = min(tx.ledger.settings(name).costs.fee(abs(value)), books.accounting.worth(position, value))
    tx.emit(Liquidated(name, ticker, position.quantity, price, fee))
