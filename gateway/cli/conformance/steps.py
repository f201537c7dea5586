"""Each thing that the gateway relies on a broker for, tried once."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from contracts.amounts import PERCENT, ZERO, plain, round_down
from contracts.brokers import Holdings
from contracts.market import Quote
from contracts.orders import WORKING, Order, Report
from executors.protocol import BrokerError, BulkLookup, OrderHistory
from gateway.cli.broker_calls import Connection
from gateway.cli.checklist import Check
from gateway.cli.conformance.orders import OwnOrders
from gateway.cli.conformance.plan import CROSSING, RESTING, STOP, STOP_LIMIT, TARGET, Plan

_CASH_ROUNDING = Decimal("0.01")
_CLOCK_ALLOWANCE = timedelta(minutes=1)
_TIMEOUTS_A_HISTORY = 6


class _Skipped(Exception):
    pass


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise BrokerError(fault)


class Steps:
    def __init__(self, connection: Connection, second: Connection, plan: Plan, orders: OwnOrders) -> None:
        """`second` has sent no order, as a gateway that has restarted."""
        self._connection, self._second, self._plan, self._orders = connection, second, plan, orders
        self._broker, self._began = connection.broker, datetime.now(UTC)
        self._resting = orders.new("buy", plan.quantity, plan.on_tick(plan.quote.bid * RESTING))
        self._bought: tuple[Holdings, Order] | None = None
        """The holdings before the buy that filled."""
        self.checks: list[Check] = []

    async def run(self) -> None:
        steps: dict[str, Callable[[], Awaitable[str]]] = {
            "resting limit": self._rest,
            "look-up by client id": self._look_up,
            "bulk look-up": self._look_up_many,
            "cancel": self._cancel,
            "fill": self._fill,
            "fee and holdings": self._compare_buy,
            "stop order": self._stop,
            "OCO order": self._oco,
            "closing sell": self._close,
            "history": self._history,
        }
        for name, step in steps.items():
            try:
                self.checks.append(Check("pass", name, await step()))
            except _Skipped as why:
                self.checks.append(Check("skip", name, str(why)))
            except BrokerError as error:
                self.checks.append(Check("fail", name, str(error)))

    async def _rest(self) -> str:
        report = await self._orders.submit(self._resting)
        _require(_is_resting(report), f"a buy under the market is {report.status}")
        return f"{self._resting.id} rests at {plain(self._resting.price)}"

    async def _look_up(self) -> str:
        second, unsent = self._second, self._orders.new("buy", self._plan.quantity, self._resting.price)
        await second.call(lambda: second.broker.rules([self._plan.ticker]), 3)
        await self._require_resting(self._working_limit(), second)
        _require(await second.call(lambda: second.broker.lookup(unsent)) is None, "it finds an id that was never sent")
        return "a new connection finds it, and not an id that was never sent"

    async def _look_up_many(self) -> str:
        if not isinstance(broker := self._broker, BulkLookup):
            raise _Skipped("the executor has none")
        order = self._working_limit()
        report = (await self._connection.call(lambda: broker.lookup_many([order]))).get(order.id)
        held = await self._holdings()
        _require(order.id in held.open_orders, "the account's open orders lack its client id")
        if report is None:
            raise _Skipped("it is among the account's open orders, but the executor leaves it to a look-up of its own")
        _require(_is_resting(report), f"it shows as {report.status}")
        return "it is found, and is among the account's open orders"

    async def _cancel(self) -> str:
        await self._require_cancel(self._working_limit())
        return "it ended unfilled"

    async def _fill(self) -> str:
        plan, orders = self._plan, self._orders
        if plan.why_no_fill:
            raise _Skipped(plan.why_no_fill)
        if any(it.status in WORKING or it.filled_quantity for it in orders.reports.values()):
            raise _Skipped("the first order did not end unfilled")
        before, limit = await self._holdings(), plan.on_tick((await self._quote()).ask * CROSSING, up=True)
        await orders.submit(order := orders.new("buy", plan.quantity, limit))
        await orders.ending(order)
        report = await orders.ending(order, cancelling=True)
        if not (report.filled_quantity or report.status in WORKING or plan.is_open):
            raise _Skipped("a buy over the ask did not fill, so the market seems closed")
        _require(report.status == "filled", f"a buy over the ask is {report.status}")
        self._bought = before, order
        _require(report.filled_quantity == order.quantity, f"it filled for {plain(report.filled_quantity)}")
        _require(0 < report.filled_value <= order.quantity * limit, f"it cost {plain(report.filled_value)}")
        return f"bought {plain(order.quantity)} for {plain(report.filled_value)}"

    async def _compare_buy(self) -> str:
        before, order = self._buy()
        report = self._orders.reports[order]
        in_asset = report.fee_quantity + await self._require_holdings(before, order)
        return f"they agree, with fees of {plain(report.fees)} in cash and {plain(in_asset)} in the asset"

    async def _stop(self, *, with_target: bool = False) -> str:
        plan = self._plan
        if not plan.rules.stop_orders or (with_target and not plan.rules.has_oco):
            raise _Skipped("the broker holds none in this market")
        quantity, quote = await self._sellable(), await self._quote()
        limit = plan.on_tick(quote.bid * STOP_LIMIT) if plan.rules.stop_orders == "stop_limit" else None
        target = plan.on_tick(quote.ask * TARGET, up=True) if with_target else None
        order = self._orders.new("sell", quantity, limit, stop := plan.on_tick(quote.bid * STOP), target)
        try:
            await self._orders.submit(order)
            await self._require_resting(order, self._second)
        except BrokerError:
            await self._orders.ending(order, cancelling=True)
            raise
        await self._require_cancel(order)
        return f"it rested at {plain(stop)}, was found by its client id, and was cancelled"

    async def _oco(self) -> str:
        return await self._stop(with_target=True)

    async def _close(self) -> str:
        quantity, before = await self._sellable(), await self._holdings()
        await self._orders.submit(order := self._orders.new("sell", quantity))
        report = await self._orders.ending(order)
        _require((report.status, report.filled_quantity) == ("filled", quantity), f"a market sell is {report.status}")
        await self._require_holdings(before, order)
        return f"sold {plain(quantity)} for {plain(report.filled_value)}, and the holdings agree"

    async def _history(self) -> str:
        if not isinstance(broker := self._broker, OrderHistory):
            raise _Skipped("the executor lists none")
        ended = {it: last for it, last in self._orders.reports.items() if last.status not in (*WORKING, "rejected")}
        if not ended:
            raise _Skipped("no order of this run has ended")
        expected = {(it.id, it.ticker, it.side, report.filled_quantity, False) for it, report in ended.items()}
        async for _ in self._orders.polls():
            past = await self._connection.call(
                lambda: broker.history(self._began - _CLOCK_ALLOWANCE), _TIMEOUTS_A_HISTORY
            )
            if not (wrong := expected - {(it.id, it.ticker, it.side, it.filled_quantity, it.is_open) for it in past}):
                return f"it lists all {len(ended)} orders as they ended"
        raise BrokerError(f"it lacks or misstates {', '.join(sorted(it[0] for it in wrong))}")

    def _working_limit(self) -> Order:
        if self._orders.reports[self._resting].status not in WORKING:
            raise _Skipped("no order is resting")
        return self._resting

    def _buy(self) -> tuple[Holdings, Order]:
        if self._bought is None:
            raise _Skipped("it needs a fill")
        return self._bought

    async def _sellable(self) -> Decimal:
        self._buy()
        sells = [report for it, report in self._orders.reports.items() if it.side == "sell"]
        if any(it.status in WORKING or it.filled_quantity for it in sells):
            raise _Skipped("an earlier sell did not end unfilled")
        quantity = round_down(await self._orders.added(), self._plan.step)
        _require(quantity, "the holdings show nothing of the buy")
        return quantity

    def _cash_of(self, order: Order) -> Decimal:
        """What a fill should do to the cash. A perpetual's includes its margin, so only its gain and fees show."""
        report = self._orders.reports[order]
        if order.side == "buy":
            return -report.fees - (ZERO if self._plan.is_perpetual else report.filled_value)
        cost = self._orders.reports[self._buy()[1]].filled_value if self._plan.is_perpetual else ZERO
        return report.filled_value - cost - report.fees

    async def _holdings(self) -> Holdings:
        return await self._connection.call(self._broker.holdings)

    async def _quote(self) -> Quote:
        """A new one, since the plan may have waited for its go-ahead."""
        ticker = self._plan.ticker
        return (await self._connection.call(lambda: self._broker.quotes([ticker]))).get(ticker, self._plan.quote)

    async def _require_resting(self, order: Order, through: Connection) -> None:
        async for _ in self._orders.polls():
            if report := await through.call(lambda: through.broker.lookup(order)):
                _require(_is_resting(report), f"it shows as {report.status}")
                return
        raise BrokerError("it is not found by its client id")

    async def _require_cancel(self, order: Order) -> None:
        await self._connection.call(lambda: self._broker.cancel(order))
        report = await self._orders.ending(order)
        _require(
            (report.status, report.filled_quantity) == ("cancelled", ZERO), f"after a cancel it is {report.status}"
        )

    async def _require_holdings(self, before: Holdings, order: Order) -> Decimal:
        """Returns what the position lacks, which is a fee where the rules say that orders show none."""
        report, step, cash = self._orders.reports[order], self._plan.step, self._cash_of(order)
        quantity = (report.filled_quantity if order.opens else -report.filled_quantity) - report.fee_quantity
        rate = (self._plan.rules.unreported_fee_pct or ZERO) * PERCENT
        in_asset = report.filled_quantity * rate + step if rate and order.opens else ZERO
        in_cash = ZERO if order.opens else report.filled_value * rate
        async for _ in self._orders.polls():
            after = await self._holdings()
            moved, paid = self._orders.quantity_in(after) - self._orders.quantity_in(before), after.cash - before.cash
            # Some exchanges give balances as floats.
            is_whole = -step / 1000 <= quantity - moved <= in_asset + step / 1000
            if is_whole and -_CASH_ROUNDING <= cash - paid <= in_cash + _CASH_ROUNDING:
                return quantity - moved
        raise BrokerError(
            f"the report comes to {plain(quantity)} in the position and {plain(cash)} in cash, "
            f"and the holdings moved by {plain(moved)} and {plain(paid)}"
        )


def _is_resting(report: Report) -> bool:
    return report.status == "open" and not report.filled_quantity
