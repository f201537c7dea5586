"""Prometheus metrics. A label's value comes from the configuration, a table or a caller, and never from a model."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from contracts.decisions import Decision
from contracts.orders import TRANSITIONS
from gateway.config import Policy
from gateway.config.limits import AccountLimits
from gateway.core.events import OrderReported
from gateway.core.margin_events import Liquidated
from gateway.core.records import Labels
from gateway.core.risk_events import StateSet, Struck
from gateway.core.transaction import Transaction
from gateway.monitoring import labels as known
from gateway.monitoring.bar_gauges import NewestBars, bar_gauges, newest_bars
from gateway.monitoring.caller_metrics import Callers
from gateway.monitoring.counters import Counter, Histogram
from gateway.monitoring.gauges import ledger_gauges
from gateway.monitoring.labels import CHECK_ACCOUNT, UNREAD_ACTION
from gateway.monitoring.model_metrics import ModelMetrics
from gateway.monitoring.scorecard_figures import FIGURES, scores_of
from gateway.runtime.engine import Engine
from gateway.runtime.workers import run_queued

_NO_LABELS = Labels()
_PAPER_REPORTS = ("open", "filled", "cancelled", "expired")
_BROKER_REPORTS = sorted(frozenset().union(*TRANSITIONS.values()))
_SERVER_ERRORS = ("500", "503")
GaugeReader = Callable[[Engine], Awaitable[Metric]]


class Metrics:
    def __init__(self, engine: Engine, *, has_model: bool = False, readers: Sequence[GaugeReader] = ()) -> None:
        """Each of `readers` gives a gauge that it reads from the store, at each scrape."""
        self.models = ModelMetrics()
        self._engine = engine
        self._has_model = has_model
        self._actions = Counter("ordergate_actions", "Verdicts given.", "account", "action", "status")
        self._rejections = Counter("ordergate_rejections", "Actions rejected.", "account", "action", "code")
        self._refusals = Counter("ordergate_refusals", "Responses refused whole.", "account", "code")
        self._decisions = Counter("ordergate_decisions", "Responses decided.", "account", "status")
        self._callers = Callers(
            "ordergate_caller_verdicts",
            "Verdicts and refused responses",
            "status",
            lambda account: (*known.verdict_statuses(account), "refused"),
        )
        self._scores = Callers("ordergate_scorecard", "The scorecard's counts", "figure", lambda _: FIGURES)
        self._reports = Counter("ordergate_order_reports", "Executor reports booked.", "account", "status")
        self._shadow = Counter("ordergate_shadow_breaches", "Breaches of limits in shadow mode.", "account", "limit")
        self._trips = Counter("ordergate_breaker_trips", "Breakers tripped, and quarantines.", "account", "limit")
        self._liquidations = Counter("ordergate_liquidations", "Paper positions liquidated.", "account")
        self._requests = Counter("ordergate_requests", "Requests answered.", "route", "status")
        self._request_times = Histogram("ordergate_request_duration_seconds", "Time to answer a request.", "route")
        self._commit_times = Histogram("ordergate_commit_duration_seconds", "Time to decide and store a batch.")
        self._commit_timings = self._commit_times[()]
        self._started_for: Policy | None = None
        self._scraping: asyncio.Task[bytes] | None = None
        self._newest_bars: NewestBars | None = None
        self._readers = readers
        self._from_store: list[Metric] = []
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def count(self, account: str, decision: Decision, labels: Labels = _NO_LABELS) -> None:
        self._decisions[account, decision.status] += 1
        self.count_verdicts(account, decision, labels)

    def count_verdicts(self, account: str, decision: Decision, labels: Labels) -> None:
        """Count verdicts without counting a decision, as for an attempt that a later one replaced."""
        tally = self._callers.tally(account, labels)
        if decision.code:
            self._refusals[account, decision.code] += 1
            tally["refused"] += 1
        for verdict in decision.verdicts:
            action, status = verdict.action or UNREAD_ACTION, verdict.status
            self._actions[account, action, status] += 1
            tally[status] += 1
            if verdict.code and status == "rejected":
                self._rejections[account, action, verdict.code] += 1
            for breach in verdict.shadow:
                self._shadow[account, breach.name] += 1

    def observe_request(self, route: str, status: int, seconds: float) -> None:
        """Count and time a request. `route` is the route's template, never the path that a caller sent."""
        self._requests[route, str(status)] += 1
        self._request_times[(route,)].observe(seconds)

    def count_commit(self, tx: Transaction) -> None:
        # The clock may have been set back since the batch began.
        self._commit_timings.observe(max(0.0, (self._engine.clock() - tx.now).total_seconds()))
        for record in tx.records:
            if not record.context.stop_order:  # It is no action of its bot's.
                self.count(record.context.account, record.decision, record.context.labels)
            if score := scores_of(record.context, record.decision).get(""):
                tally = self._scores.tally(record.context.account, record.context.labels)
                for figure in FIGURES:
                    tally[figure] += getattr(score, figure)
        for entry in tx.entries:
            struck = ""
            for event in entry.events:
                if type(event) is OrderReported:
                    self._reports[event.account, event.report.status] += 1
                elif type(event) is Liquidated:
                    self._liquidations[(event.account,)] += 1
                elif type(event) is Struck:
                    struck = event.account
                elif type(event) is StateSet and (limit := event.control.tripped):
                    # A quarantine counts under the account that struck the bot, whose name a caller may choose.
                    target = event.control.target
                    self._trips[target.name if target.scope == "account" else struck, limit] += 1

    async def scrape(self) -> bytes:
        """The metrics as text, rendered off the event loop. Scrapes that overlap share one result."""
        if self._scraping is None or self._scraping.done():
            self._start_series(self._engine.ledger.policy)
            self._scraping = asyncio.create_task(self._render())
        return await asyncio.shield(self._scraping)

    async def _render(self) -> bytes:
        self._newest_bars = await newest_bars(self._engine)
        self._from_store = [await read(self._engine) for read in self._readers]
        return await run_queued(0, lambda: generate_latest(self._registry), always=True)

    def collect(self) -> Iterator[Metric]:
        writer = self._engine.writer
        verdicts = self._actions, self._rejections, self._refusals, self._decisions, self._callers, self._scores
        service = self._requests, self._request_times, self._commit_times
        for instrument in (*verdicts, self._reports, self._shadow, self._trips, self._liquidations, *service):
            yield instrument.family()
        if self._has_model:
            yield from self.models.families()
        yield CounterMetricFamily("ordergate_commit_failures", "Commits that failed.", writer.failures)
        yield GaugeMetricFamily("ordergate_queue_length", "Requests waiting for a commit.", writer.waiting)
        yield self._failing_brokers(writer.ledger.policy)
        yield self._failing_destinations()
        yield from ledger_gauges(writer.ledger, self._engine.clock())
        yield from self._from_store
        if self._newest_bars is not None:
            yield from bar_gauges(writer.ledger, self._newest_bars, self._engine.clock())

    def _failing_brokers(self, policy: Policy) -> Metric:
        family = GaugeMetricFamily("ordergate_broker_failing", "1 while calls to the broker fail.", labels=("account",))
        for account in policy.accounts:
            family.add_metric((account,), account in self._engine.broker_errors)
        return family

    def _failing_destinations(self) -> Metric:
        help = "Destinations whose notifications are not arriving."
        return GaugeMetricFamily("ordergate_notify_failing", help, len(self._engine.notify_errors))

    def _start_series(self, policy: Policy) -> None:
        """Create at zero every series that `policy` allows. Each scrape calls it, so it follows any new policy."""
        for (route,) in self._request_times:
            self._requests.start(route, _SERVER_ERRORS)
        if policy is self._started_for:
            return
        self._start_verdicts(CHECK_ACCOUNT, None, shorts=True)
        for account, limits in policy.account_limits.items():
            settings = policy.accounts[account]
            self._start_verdicts(account, limits, shorts=settings.accounting.carries_shorts)
            self._reports.start(account, _PAPER_REPORTS if settings.is_paper else _BROKER_REPORTS)
            if settings.is_paper and settings.accounting.is_isolated:
                self._liquidations[(account,)] += 0
            self._scores.overflow(account)
            self._shadow.start(account, known.shadow_limits(limits))
            self._trips.start(account, known.breakers(limits, settings))
        self._started_for = policy

    def _start_verdicts(self, account: str, limits: AccountLimits | None, *, shorts: bool) -> None:
        self._actions.start(account, known.verdicts(account))
        self._rejections.start(account, known.rejections(limits, shorts=shorts))
        self._refusals.start(account, known.REFUSAL_CODES)
        self._decisions.start(account, (*known.verdict_statuses(account), "partial", "refused"))
        self._callers.overflow(account)
        if self._has_model:
            self.models.start(account)
            self._rejections.start(account, known.LOOP_REJECTIONS)
            self._refusals.start(account, known.LOOP_BARS)
