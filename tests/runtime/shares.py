"""Shows a venue to the gateway in the shares of the day.

The market, the venue and the model all count the shares that a history began with, so a split changes nothing for them,
and whatever the gateway fails to restate breaks a check that knows nothing of splits.
"""

from decimal import Decimal

from msgspec.structs import replace

_ORDER_PRICES = "price", "limit_price", "stop_price", "target_price"
_ACTION_PRICES = "limit_price", "stop_loss", "take_profit"


def in_new_shares(action, ratio):
    """What a bot writes, once its ticker has been split."""
    if ratio == 1:
        return action
    prices = {key: Decimal(it) / ratio for key in _ACTION_PRICES if (it := action.get(key, "%"))[-1] != "%"}
    size = {"quantity": Decimal(action["quantity"]) * ratio} if "quantity" in action else {}
    return action | {key: f"{it:f}" for key, it in (prices | size).items()}


class Shares:
    def __init__(self, venue):
        self._venue, self._of_order = venue, {}
        self.quoted, self.held = {}, {}
        """By ticker, the new shares for each old one: in the market, and in the broker's positions."""

    def __getattr__(self, name):
        return getattr(self._venue, name)

    def is_as_shown(self, holdings):
        """Whether an operator finds the broker's positions in the shares that the gateway last read them in."""
        shown = {ticker: it.quantity for ticker, it in holdings.positions.items()}
        is_same = (shown.get(it, 0) == self._venue.positions.get(it, 0) * ratio for it, ratio in self.held.items())
        return not self._venue.closed and all(is_same)

    def report(self, id, report):
        """A broker goes on giving an order in the shares that it was placed in."""
        if report is None or id not in self._of_order:
            return report
        return replace(report, filled_quantity=report.filled_quantity * self._of_order[id])

    async def submit(self, order):
        if ratio := self.quoted.get(order.ticker):
            self._of_order[order.id] = ratio
            prices = {key: it * ratio for key in _ORDER_PRICES if (it := getattr(order, key))}
            order = replace(order, quantity=order.quantity / ratio, **prices)
        return self.report(order.id, await self._venue.submit(order))

    async def lookup(self, order):
        return self.report(order.id, await self._venue.lookup(order))

    async def lookup_many(self, orders):
        return {id: self.report(id, it) for id, it in (await self._venue.lookup_many(orders)).items()}

    async def past_orders(self, since):
        ratios = ((it, self._of_order.get(it.id, 1)) for it in await self._venue.past_orders(since))
        return [replace(it, quantity=it.quantity * by, filled_quantity=it.filled_quantity * by) for it, by in ratios]

    async def holdings(self):
        holdings = await self._venue.holdings()
        split = {
            ticker: replace(it, quantity=it.quantity * ratio, avg_price=it.avg_price / ratio)
            for ticker, ratio in self.held.items()
            if (it := holdings.positions.get(ticker))
        }
        return replace(holdings, positions=holdings.positions | split) if split else holdings

    async def quotes(self, tickers):
        quotes = await self._venue.quotes(tickers)
        for ticker, ratio in self.quoted.items():
            quotes[ticker] = replace(it := quotes[ticker], bid=it.bid / ratio, ask=it.ask / ratio)
        return quotes
