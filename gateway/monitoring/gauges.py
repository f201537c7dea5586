"""Gauges of the ledger, read when they are scraped. Every node on one store reports the same figures."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from decimal import Decimal

from msgspec import UNSET
from prometheus_client.core import GaugeMetricFamily, Metric

from contracts.controls import STRICTNESS, Target
from contracts.orders import WORKING
from contracts.views import PortfolioView
from gateway.core.ledger import Ledger
from gateway.core.views.portfolio import portfolio_view
from gateway.monitoring.labels import breakers
from gateway.risk import AccountSnapshot
from gateway.risk.limits.market import is_closed, last_days
from gateway.risk.measures import age

_Samples = Iterable[tuple[tuple[str, ...], float]]


def ledger_gauges(ledger: Ledger, now: datetime) -> Iterator[Metric]:
    yield GaugeMetricFamily("ordergate_policy_revision", "The revision in force.", ledger.revision)
    yield _quote_ages(ledger, now)
    yield _calendars(ledger, now)
    snapshots = [AccountSnapshot(ledger, account, now) for account in ledger.policy.accounts]
    for name, help, labels, read in _BY_ACCOUNT:
        family = GaugeMetricFamily(name, help, labels=("account", *labels))
        for snapshot in snapshots:
            for values, figure in read(snapshot):
                family.add_metric((snapshot.name, *values), figure)
        yield family
    with_margin = (it.name for it in snapshots if it.portfolio.accounting.carries_shorts)
    yield from _margin_gauges([portfolio_view(ledger, name) for name in with_margin])


def _margin_gauges(views: list[PortfolioView]) -> Iterator[Metric]:
    for name, help, read in _OF_MARGIN:
        family = GaugeMetricFamily(name, help, labels=("account",))
        for view in views:
            if (figure := read(view)) is not None:
                family.add_metric((view.account,), float(figure))
        yield family


def _nearest_liquidation(view: PortfolioView) -> Decimal | None:
    distances = (
        (1 - it.liquidation_price / it.price) * (1 if it.quantity > 0 else -1)
        for it in view.positions.values()
        if it.price and it.liquidation_price is not UNSET
    )
    return min(distances, default=None)


def _quote_ages(ledger: Ledger, now: datetime) -> Metric:
    # Listed instruments only: under `unlisted_step`, a feed chooses the other tickers.
    family = GaugeMetricFamily("ordergate_quote_age_seconds", "Age of a listed ticker's quote.", labels=("ticker",))
    for ticker in ledger.policy.instruments:
        if quote := ledger.quotes.get(ticker):
            family.add_metric((ticker,), age(quote, now).total_seconds())
    return family


def _calendars(ledger: Ledger, now: datetime) -> Metric:
    help = "Time that a calendar in use still covers, up to a year."
    family = GaugeMetricFamily("ordergate_calendar_left_seconds", help, labels=("calendar",))
    for name, last in last_days(ledger.policy, now).items():
        family.add_metric((name,), min((last - now.date()).days, 365) * 86_400)
    return family


def _state(snapshot: AccountSnapshot) -> _Samples:
    control = snapshot.control(None)
    return [((state,), state == (control.state if control else "active")) for state in STRICTNESS]


def _tripped(snapshot: AccountSnapshot) -> _Samples:
    figures = dict.fromkeys(breakers(snapshot.limits, snapshot.settings), 0)
    # A breaker holds until it is lifted, even once its limit has left the policy.
    if (control := snapshot.ledger.controls.get(Target("account", snapshot.name).key)) and control.tripped:
        figures[control.tripped] = 1
    return [((limit,), figure) for limit, figure in figures.items()]


def _working_orders(snapshot: AccountSnapshot) -> _Samples:
    counts = Counter(tracked.status for tracked in snapshot.account.orders.values())
    return [((status,), counts[status]) for status in sorted(WORKING)]


def _drift(snapshot: AccountSnapshot) -> _Samples:
    drift = snapshot.account.broker.drift
    return [((), len(drift.differences) if drift else 0)]


def _open_questions(snapshot: AccountSnapshot) -> _Samples:
    return [((), len(snapshot.account.questions))]


def _active_strategies(snapshot: AccountSnapshot) -> _Samples:
    return [((), sum(it.state == "active" for it in snapshot.account.strategies.values()))]


def _exits(snapshot: AccountSnapshot) -> _Samples:
    exits = snapshot.account.exits.values()
    counts = Counter("held" if it.held_by else "selling" if it.order_id else "armed" for it in exits)
    return [((state,), counts[state]) for state in ("armed", "held", "selling")]


def _equity(snapshot: AccountSnapshot) -> _Samples:
    equity = snapshot.market.equity(snapshot.portfolio)
    return [] if equity is None else [((snapshot.account.currency,), float(equity))]


def _stale_quotes(snapshot: AccountSnapshot) -> _Samples:
    return [((), sum(_is_stale(snapshot, ticker) for ticker in _held_or_listed(snapshot)))]


def _suspect_quotes(snapshot: AccountSnapshot) -> _Samples:
    return [((), sum(bool(quote and quote.suspect) for quote in map(snapshot.market.quote, _held_or_listed(snapshot))))]


def _held_or_listed(snapshot: AccountSnapshot) -> set[str]:
    currencies = None, snapshot.account.currency
    tradable = {ticker for ticker, it in snapshot.policy.instruments.items() if it.currency in currencies}
    return tradable.union(snapshot.portfolio.positions)


def _is_stale(snapshot: AccountSnapshot, ticker: str) -> bool:
    """Whether the ticker's quote is missing or older than `max_quote_age`, while its market is open."""
    if not (oldest := snapshot.limits.of(ticker).max_quote_age):
        return False
    if (quote := snapshot.market.quote(ticker)) and age(quote, snapshot.now) <= oldest:
        return False
    return not is_closed(snapshot.policy, snapshot.name, ticker, snapshot.now)


_BY_ACCOUNT = (
    ("ordergate_account_state", "1 for the state in effect.", ("state",), _state),
    ("ordergate_breaker_tripped", "1 while this limit holds the account.", ("limit",), _tripped),
    ("ordergate_working_orders", "Orders that have not ended.", ("status",), _working_orders),
    ("ordergate_drift_differences", "Confirmed differences between the books and the broker.", (), _drift),
    ("ordergate_open_questions", "Questions that await an answer.", (), _open_questions),
    ("ordergate_active_strategies", "Strategies that trade.", (), _active_strategies),
    ("ordergate_exits", "Protective exits.", ("state",), _exits),
    ("ordergate_equity", "What the account is worth at the mid price.", ("currency",), _equity),
    ("ordergate_stale_quotes", "Held or listed tickers with no quote within max_quote_age.", (), _stale_quotes),
    ("ordergate_suspect_quotes", "Held or listed tickers whose latest quote is not believed.", (), _suspect_quotes),
)

_OF_MARGIN: tuple[tuple[str, str, Callable[[PortfolioView], Decimal | None]], ...] = (
    ("ordergate_gross_exposure", "Longs plus shorts at the mid price.", lambda it: it.gross_exposure),
    ("ordergate_maintenance_margin", "What the positions need behind them.", lambda it: it.maintenance_margin),
    ("ordergate_posted_margin", "The isolated margin of the positions.", lambda it: it.margin),
    ("ordergate_financing", "Funding and borrow fees paid, less those received.", lambda it: it.financing),
    ("ordergate_liquidation_distance_ratio", "The smallest move that liquidates a position.", _nearest_liquidation),
)
