"""The run's own orders: placing them, following them, and undoing what they did. It touches no others."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import suppress
from decimal import Decimal

from contracts.action_table import Side
from contracts.amounts import ONE, ZERO, plain, round_down
from contracts.brokers import Holdings
from contracts.orders import WORKING, Order, Report
from executors.protocol import BrokerError
from gateway.cli.broker_calls import Connection
from gateway.cli.checklist import Check
from gateway.cli.conformance.plan import Plan

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_IN_DOUBT = Report("unknown")


class OwnOrders:
    def __init__(self, connection: Connection, plan: Plan, before: Holdings, wait: float) -> None:
        self._connection, self._broker, self._plan, self._wait = connection, connection.broker, plan, wait
        self._held_before = self.quantity_in(before)
        # A gateway's ids begin with a place in its journal, and these with none.
        self._prefix = "0" * 10 + secrets.token_hex(7)
        self._count = 0
        self.reports: dict[Order, Report] = {}
        """The latest of each order that was sent, or may have been."""

    def new(
        self,
        side: Side,
        quantity: Decimal,
        limit: Decimal | None = None,
        stop: Decimal | None = None,
        target: Decimal | None = None,
    ) -> Order:
        plan, price = self._plan, limit or self._plan.quote.price(side)
        self._count += 1
        return Order(
            f"{self._prefix}-{self._count}",
            plan.ticker,
            side,
            quantity,
            price,
            plan.in_force,
            limit,
            quantity * price if side == "buy" else ZERO,
            leverage=ONE if plan.is_perpetual and side == "buy" else None,
            stop_price=stop,
            target_price=target,
        )

    async def submit(self, order: Order) -> Report:
        self.reports[order] = _IN_DOUBT
        report = self.reports[order] = await self._connection.call(lambda: self._broker.submit(order))
        if report.status == "rejected":
            raise BrokerError(f"the broker rejected it: {self._connection.shown(report.reason or 'it gave no reason')}")
        return report

    async def ending(self, order: Order, *, cancelling: bool = False) -> Report:
        """Its last report, once it has ended or the wait is over."""
        async for _ in self.polls():
            if self.reports[order].status not in WORKING:
                break
            if cancelling:
                with suppress(BrokerError):
                    await self._connection.call(lambda: self._broker.cancel(order))
            with suppress(BrokerError):
                if report := await self._connection.call(lambda: self._broker.lookup(order)):
                    self.reports[order] = report
            if self.reports[order].status not in WORKING:
                break
        return self.reports[order]

    async def polls(self) -> AsyncIterator[None]:
        """Yields at once, and then after each pause until the wait is over."""
        clock, pause = asyncio.get_running_loop().time, _FIRST_PAUSE
        deadline = clock() + self._wait
        yield
        while (left := deadline - clock()) > 0:
            await asyncio.sleep(min(left, pause := min(2 * pause, _LONGEST_PAUSE)))
            yield

    def quantity_in(self, holdings: Holdings) -> Decimal:
        return held.quantity if (held := holdings.positions.get(self._plan.ticker)) else ZERO

    @property
    def net_quantity(self) -> Decimal:
        """What its fills have added to the position, by their reports."""
        fills = ((it.side, report.filled_quantity, report.fee_quantity) for it, report in self.reports.items())
        return sum(((quantity if side == "buy" else -quantity) - fee for side, quantity, fee in fills), ZERO)

    async def added(self) -> Decimal:
        """What is the run's to sell. Reports and holdings both bound it, so that it never sells what was there."""
        gained = None
        async for _ in self.polls():
            with suppress(BrokerError):
                gained = self.quantity_in(await self._connection.call(self._broker.holdings)) - self._held_before
                if gained > 0 or self._has_sold():  # Else the holdings may only be late.
                    break
        # With nothing there before, a sell cannot take what is another's.
        if gained is None and self._held_before:
            raise BrokerError("the holdings cannot be read, so it is not known how much is this run's")
        return max(ZERO, self.net_quantity if gained is None else min(self.net_quantity, gained))

    async def clean_up(self) -> Check:
        """Cancels what is working and sells what is left. What it cannot undo, it names."""
        for order in list(self.reports):
            await self.ending(order, cancelling=True)
        left, why = self.net_quantity, ""
        # A sell that may still fill rules out another.
        if left > 0 and not any(it.side == "sell" for it in self._working()):
            try:
                left = await self._sell_rest()
            except BrokerError as error:
                left, why = self.net_quantity, f" ({error})"
        faults = [f"order {it.id} may still be working" for it in self._working()]
        if left < 0 or self._can_sell(left) or why:
            faults.append(f"the position in {self._plan.ticker} has changed by {plain(left)}{why}")
        if faults:
            return Check("fail", "clean-up", "; ".join(faults), "Undo that by hand, at the broker.")
        dust = f", except {plain(left)} {self._plan.ticker} that is too little to sell" if left else ""
        return Check("pass", "clean-up", f"nothing of this run is left{dust}")

    async def _sell_rest(self) -> Decimal:
        """Returns what is left."""
        if not self._can_sell(added := await self.added()):
            return added if added or self._has_sold() else self.net_quantity
        order = self.new("sell", round_down(added, self._plan.step))
        try:
            await self.submit(order)
        except BrokerError:
            if self.reports[order].status == "rejected":
                raise
        await self.ending(order)
        return added - (await self.ending(order, cancelling=True)).filled_quantity

    def _has_sold(self) -> bool:
        return any(it.side == "sell" and report.filled_quantity for it, report in self.reports.items())

    def _working(self) -> list[Order]:
        return [it for it, report in self.reports.items() if report.status in WORKING]

    def _can_sell(self, quantity: Decimal) -> bool:
        plan = self._plan
        whole = round_down(max(quantity, ZERO), plan.step)
        is_worth_enough = plan.is_perpetual or whole * plan.quote.bid >= plan.rules.min_sell_notional
        return whole > 0 and whole >= plan.rules.min_quantity and is_worth_enough
