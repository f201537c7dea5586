"""An account's books, marked at the present quotes."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from contracts.amounts import ZERO
from contracts.controls import State
from contracts.exits import Exit, Holder, Holders, Trigger
from contracts.market import Quote
from contracts.views import AccountKindName, PortfolioView, PositionView
from gateway.core.views.portfolio_text import portfolio_text
from gateway.risk import AccountSnapshot
from gateway.risk.halts import halt_on_exit
from gateway.risk.market import Market
from gateway.risk.state import TradingState
from portfolio import Position, valuation
from portfolio.account import Account


class AccountSummary(Struct, frozen=True):
    """One row of the list of accounts. Equity is null while any position has no quote."""

    name: str
    executor: str
    currency: str
    state: State
    equity: Decimal | None
    open_orders: int
    open_questions: int
    kind: AccountKindName = "cash"


def account_summary(ledger: TradingState, name: str, now: datetime, bot: str | None) -> AccountSummary:
    snapshot = AccountSnapshot(ledger, name, now, bot=bot)
    account, control = snapshot.account, snapshot.control(None)
    return AccountSummary(
        name=name,
        executor=account.executor,
        currency=account.currency,
        state=control.state if control else "active",
        equity=snapshot.market.equity(account.portfolio),
        open_orders=len(account.orders),
        open_questions=sum(now < asked.question.expires_at for asked in account.questions.values()),
        kind=account.portfolio.kind,
    )


def portfolio_view(ledger: TradingState, name: str) -> PortfolioView:
    market, account = Market(ledger, name), ledger.accounts[name]
    books = account.portfolio
    equity = market.equity(books)
    kind, marks = books.accounting, [market.mark(*it) for it in books.positions.items()]
    at_cost = valuation.equity(books, lambda _, position: position.cost)
    maintenance = sum((abs(it.value) * it.maintenance for it in marks), ZERO)
    return PortfolioView(
        account=name,
        currency=account.currency,
        cash=books.cash,
        available_cash=books.available_cash(),
        equity=equity,
        realised_pnl=books.realised,
        unrealised_pnl=None if equity is None else equity - at_cost,
        fees=books.fees,
        net_deposits=books.deposits,
        exits=tuple(_exit_view(ledger, name, it) for it in account.exits.values()),
        positions={ticker: _position_view(account, ticker, market) for ticker in sorted(books.positions)},
        kind=books.kind,
        margin=books.margin,
        financing=books.financing,
        gross_exposure=None if equity is None else sum((abs(it.value) for it in marks), ZERO),
        maintenance_margin=maintenance if equity is not None and kind.carries_shorts else None,
        income=books.income,
        receivable=books.receivable,
    )


def described_portfolio(ledger: TradingState, name: str, bot: str | None) -> PortfolioView:
    """`portfolio_view`, with its `text` for that bot."""
    view = portfolio_view(ledger, name)
    orders = [it for it in ledger.accounts[name].orders.values() if not it.order.stop_price]
    return replace(view, text=portfolio_text(view, orders, bot))


def _exit_view(ledger: TradingState, name: str, armed: Exit) -> Exit:
    if armed.stop_order or ledger.settings(name).exits_at == "broker":
        armed = _with_holders(ledger.accounts[name], armed)
    halt = halt_on_exit(ledger.controls, name, armed)
    return replace(armed, halted_by=halt.target) if halt else armed


def _with_holders(account: Account, armed: Exit) -> Exit:
    tracked = account.stop_order_of(armed)

    def holder(trigger: Trigger) -> Holder | None:
        if armed.level(trigger) is None:
            return None
        if tracked is None or not tracked.holds(trigger):
            return "gateway"
        return "broker" if tracked.unfilled >= armed.quantity else "both"

    return replace(armed, holders=Holders(holder("stop_loss"), holder("take_profit"), holder("trailing_stop")))


def _position_view(account: Account, ticker: str, market: Market) -> PositionView:
    books = account.portfolio
    position = books.positions[ticker]
    view = _marked(position, books.reserved.get(ticker, ZERO), market.quote(ticker))
    if position.leverage is None:
        return view
    reported = account.broker.liquidation_price(ticker, position)
    liquidation = reported or valuation.liquidation_price(books, ticker, market.mark) or ZERO
    return replace(view, leverage=position.leverage, margin=position.margin, liquidation_price=liquidation)


def _marked(position: Position, reserved: Decimal, quote: Quote | None) -> PositionView:
    if quote is None:
        return PositionView(position.quantity, position.avg_price, reserved)
    value = position.value(quote)
    source: Literal["quote", "fixed"] = "quote" if quote.time else "fixed"
    view = PositionView(
        position.quantity, position.avg_price, reserved, quote.mid, source, value, value - position.cost
    )
    return replace(view, suspect_price=quote.suspect.furthest_from(quote)[0]) if quote.suspect else view
