"""Fees that a broker takes from what a fill delivers, and shows only in its balances."""

from decimal import Decimal

from msgspec.structs import replace

from contracts.market import Quote
from gateway.core.quotes import take_quotes
from gateway.core.reconcile import adopt
from tests.harness import buy, sell
from tests.runtime.rig import rigged, wait
from tests.runtime.venue import PRICES, RULES, Venue


class FeeVenue(Venue):
    """It fills a sell as it arrives, if it has the coins."""

    def __init__(self, happens):
        super().__init__(happens)
        rules = replace(RULES, steps={"gtc": Decimal("0.001")}, unreported_fee_pct=Decimal("0.25"))
        self.asset_rules, self.rate, self.is_capable = dict.fromkeys(PRICES, rules), Decimal("0.002"), True

    def _book(self, ticker, quantity, price, fee):
        super()._book(ticker, quantity, price, fee)
        if quantity > 0:
            self.positions[ticker] -= quantity * self.rate
        else:
            self.cash += quantity * price * self.rate

    def _accept(self, order):
        ticket = super()._accept(order)
        if order.side == "sell" and order.quantity > self.positions[order.ticker]:
            self.end(ticket, "rejected")
        elif order.side == "sell" and not order.limit_price:
            self.fill(ticket)
        return ticket


def matches(rig):
    books = rig.account.portfolio
    held = {ticker: it.quantity for ticker, it in books.positions.items()}
    there = {ticker: it for ticker, it in rig.venue.positions.items() if it}
    return (books.cash, held, rig.stopped_by) == (rig.venue.cash, there, None)


def sells(rig):
    return [(it.order.quantity, it.now.status) for it in rig.venue.tickets if it.order.side == "sell"]


def fall(rig, ticker, price):
    return rig.node.run(take_quotes, {ticker: Quote(Decimal(price), Decimal(price))})


@rigged(venue=FeeVenue)
async def test_each_fill_pays_once_through_restarts_and_the_exit_covers_what_is_left(rig):
    (bought,) = await rig.place(buy("SPY", quantity=10, limit_price=500, stop_loss=480))
    rig.fill(bought, 4)
    await wait(5)
    assert (rig.account.exits[bought].quantity, matches(rig)) == (Decimal("3.992"), True)
    await rig.node.kill()
    rig.venue.rate = Decimal("0.0015")
    rig.fill(bought, 6)
    for _ in range(2):
        await rig.restart()
        await wait(5)
        assert (rig.account.exits[bought].quantity, matches(rig)) == (Decimal("9.983"), True)
    await fall(rig, "SPY", 400)
    await wait(5)
    assert (sells(rig), matches(rig)) == ([(Decimal("9.983"), "filled")], True)
    assert rig.account.portfolio.fees == Decimal("9.983") * 400 * rig.venue.rate
    assert rig.events("Reconciled") == []


@rigged(venue=FeeVenue)
async def test_a_stop_that_is_reached_as_its_buy_fills_sells_at_once_and_none_of_the_other_coins(rig):
    (bought,) = await rig.place(buy("GLD", quantity=10, limit_price=200, stop_loss=190))
    holdings = rig.venue.holdings

    async def slowly():
        await fall(rig, "GLD", 180)
        await wait(0.5)
        return await holdings()

    rig.venue.holdings = slowly
    rig.fill(bought)
    await wait(4)
    assert (sells(rig), rig.venue.positions["GLD"]) == ([(Decimal("9.98"), "filled")], 100)


@rigged(venue=FeeVenue)
async def test_buys_that_fill_together_share_the_fee_by_size(rig):
    ids = await rig.place(*(buy("SPY", quantity=it, limit_price=490 + it, stop_loss=400) for it in (1, 3)))
    for id in ids:
        rig.fill(id)
    await wait(6)
    assert ([rig.account.exits[id].quantity for id in ids], matches(rig)) == (
        [Decimal("0.998"), Decimal("2.994")],
        True,
    )


@rigged(venue=FeeVenue)
async def test_more_than_a_fee_is_drift_and_an_adoption_settles_the_fee_too(rig):
    (bought,) = await rig.place(buy("SPY", quantity=10))
    rig.fill(bought)
    rig.venue.positions["SPY"] -= Decimal("0.007")
    await wait(6)
    assert (rig.account.portfolio.quantity("SPY"), rig.stopped_by) == (10, "drift")
    await rig.run(adopt, "ada", "checked")
    rig.venue.positions["SPY"] -= Decimal("0.001")
    await wait(6)
    assert rig.stopped_by == "drift"


@rigged(venue=FeeVenue)
async def test_a_second_shortfall_is_no_fee(rig):
    await rig.place(sell("GLD", pct=100))
    await wait(6)
    assert (rig.account.portfolio.fees, matches(rig)) == (40, True)
    rig.venue.cash -= 5
    await wait(6)
    assert (rig.account.portfolio.fees, rig.stopped_by) == (40, "drift")


@rigged(venue=FeeVenue)
async def test_a_small_sell_that_the_books_lack_is_not_taken_for_a_fee(rig):
    (resting,) = await rig.place(sell("GLD", quantity="0.01", limit_price=210))
    (bought,) = await rig.place(buy("GLD", quantity=100, limit_price=199))
    holdings = rig.venue.holdings

    async def after_a_fill():
        if rig.account.portfolio.quantity("GLD") > 100 and rig.venue.ticket(resting).is_open:
            rig.fill(resting)
        return await holdings()

    rig.venue.holdings = after_a_fill
    rig.fill(bought)
    await wait(10)
    assert (rig.account.find(bought).fee_quantity, rig.account.portfolio.quantity("GLD")) == (
        Decimal("0.2"),
        Decimal("199.79"),
    )
