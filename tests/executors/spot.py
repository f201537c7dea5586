"""What the spot exchanges' stand-ins share: one market, balances that open orders lock, and stop orders."""

from decimal import Decimal

from tests.executors.standin import StandIn

SYMBOL, HALF_SPREAD = "BTC/USD", Decimal("0.1")


class Spot(StandIn):
    NAME = BALANCE = TABLE = ""
    CLOCK_AHEAD = 0
    """In seconds."""
    can_trade, can_withdraw = True, False

    def account(self, name="main", executor="ccxt", settings="", table=""):
        table = f'exchange = "{self.NAME}"\nbase_url = "{self.url}"\n{self.TABLE}\n{table}'
        return f'[accounts.{name}]\nexecutor = "{executor}"\n{settings}\n[accounts.{name}.ccxt]\n{table}\n'

    @property
    def resting(self):
        return [it for it in self.orders if it.is_open]

    @property
    def balances(self):
        """Each asset, what is free of it, and what open orders lock."""
        locked = sum(it.quantity - it.filled for it in self.resting if it.side == "sell")
        return ("USD", self.cash - self.held, self.held), ("BTC", self.positions[SYMBOL] - locked, locked)

    def accept(self, placed, stop=None):
        """False when the free balance does not cover it."""
        placed.id = str(len(self.orders) + 1)
        if placed.side == "sell" and placed.quantity > self.balances[1][1]:
            return False
        if stop is None:
            return self.place(placed)
        placed.extra |= {"stop": stop, "is_triggered": False}
        self.orders.append(placed)
        return True

    def trade_at(self, price):
        """Moves the bid to `price`. Stop orders that it reaches trigger, and sells that it crosses fill."""
        with self.lock:
            self.prices[SYMBOL] = (bid := Decimal(price)), bid + 2 * HALF_SPREAD
            for it in self.resting:
                if "stop" in it.extra and bid <= it.extra["stop"]:
                    it.extra["is_triggered"] = True
                if it.side == "sell" and it.extra.get("is_triggered", True) and bid >= (it.limit or 0):
                    self.fill(it, it.quantity, bid)


def text(amount):
    return f"{Decimal(amount):f}"
