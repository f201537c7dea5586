"""Random histories of exits that move, beside an independent model of them in plain fractions."""

from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction as F
from random import Random

from msgspec.structs import replace

from gateway.core.journal import follow
from gateway.core.ledger import Ledger
from tests.core.exits.test_moving import set_exits
from tests.harness import buy, sell
from tests.history.test_replay_histories import assert_unchanged
from tests.risk.limits.shorthand import limited, outcome


@dataclass
class Lot:
    """Shares with the same levels."""

    shares: int = field(compare=False)
    stop: F | None = None
    target: F | None = None
    trail: int | None = None
    highest: F | None = None

    def sells_at(self, bid):
        is_trailed = self.trail and (self.highest - bid) / self.highest >= F(self.trail, 100)
        return bool(is_trailed or (self.stop and bid <= self.stop) or (self.target and bid >= self.target))


class Position:
    """It opens with 100 GLD, at 200."""

    def __init__(self, seed, seen):
        self.pick, self.seen, self.tightens = Random(seed).choice, seen, seed % 2
        self.core = limited("tighten_only = true" if self.tightens else "")
        self.shares, self.cash, self.bid, self.lots = 100, F(100_000), F(200), []
        self.core.quote("GLD", 200)

    def live(self, steps):
        for _ in range(steps):
            self.pick([self.quote] * 5 + [self.set_exits] * 3 + [self.buy] * 2 + [self.sell, self.glitch, self.crash])()
            books, exits = self.core.portfolio(), self.core.ledger.accounts["paper"].exits.values()
            assert (books.quantity("GLD"), books.cash) == (self.shares, self.cash)
            assert [it.quantity for it in exits] == [it.shares for it in self.lots]
        return self.core

    def quote(self):
        trailing = [it.highest * (100 - it.trail) / 100 for it in self.lots if it.trail]
        nearby = [F(round(self.bid * self.pick([93, 97, 99, 102, 104, 108])), 100)] * 4
        edges = [F(int(it * 100) + cent, 100) for it in trailing[:1] for cent in (0, 1)]
        self.bid = self.pick(nearby + edges)
        self.core.tick("GLD", f"{float(self.bid):.2f}")
        for lot in list(self.lots):
            lot.highest = lot.trail and max(lot.highest, self.bid)
            if lot.sells_at(self.bid):
                self.seen["sold by a trail" if not (lot.stop or lot.target) else "sold"] += 1
                self.trade(-lot.shares)
                self.lots = [it for it in self.lots if it is not lot]

    def glitch(self):
        self.core.tick("GLD", int(self.bid * self.pick([F(1, 3), 3])))
        self.quote()

    def crash(self):
        follow(restarted := Ledger(), self.core.links)
        self.core.ledger = replace(restarted, quotes=self.core.ledger.quotes)

    def levels(self):
        """As written, and as meant. Some would sell at once."""
        stop, target = (self.pick([None, None, *(round(self.bid * it / 100) for it in its)]) for its in _NEAR)
        trail = self.pick([None, 3, 8, 15])
        return {"stop_loss": stop, "take_profit": target, "trailing_stop": trail and f"{trail}%"}, stop, target, trail

    def buy(self):
        written, stop, target, trail = self.levels()
        is_sound = not (stop and stop >= self.bid)
        assert outcome(self.core, buy("GLD", quantity=7, **written)) == ("admitted" if is_sound else "price_invalid")
        target = target if target and target > self.bid else None
        if is_sound:
            self.trade(7)
            self.lots += [Lot(7, stop, target, trail, trail and self.bid)] if stop or target or trail else []

    def sell(self):
        if outcome(self.core, sell("GLD", quantity=9)) == "admitted":
            self.trade(-9)
            for lot in self.lots:
                lot.shares -= max(0, min(lot.shares, sum(it.shares for it in self.lots) - self.shares))
            self.lots = [it for it in self.lots if it.shares]

    def set_exits(self):
        written, stop, target, trail = self.levels()
        target = target if target and target > self.bid else None
        rest = Lot(self.shares - sum(it.shares for it in self.lots))
        moved = [
            Lot(it.shares, stop or it.stop, target or it.target, trail or it.trail, it.highest or (trail and self.bid))
            for it in (*self.lots, rest)
            if it.shares
        ]
        loosens = any((stop or it.stop or 0) < (it.stop or 0) or (trail or 0) > (it.trail or 100) for it in self.lots)
        refusals = {
            "level_missing": not any(written.values()),
            "no_position": not self.shares,
            "price_invalid": not (stop or target or trail) or any(it.sells_at(self.bid) for it in moved),
            "tighten_only": self.tightens and loosens,
        }
        expected = next((code for code, holds in refusals.items() if holds), "admitted")
        assert outcome(self.core, set_exits(**written)) == expected
        self.seen[expected] += 1
        if expected == "admitted":
            self.lots = []
            for lot in moved:
                if lot in self.lots:
                    self.lots[self.lots.index(lot)].shares += lot.shares
                else:
                    self.lots.append(lot)

    def trade(self, shares):
        self.shares, self.cash = self.shares + shares, self.cash - shares * self.bid


_NEAR = (85, 95, 101), (99, 106, 130)


def test_each_share_sells_at_the_first_bid_that_reaches_its_levels():
    seen = Counter()
    for seed in range(40):
        assert_unchanged(core := Position(seed, seen).live(60), core.ledger.policy)
    codes = "admitted", "level_missing", "no_position", "price_invalid", "tighten_only"
    assert all(seen[it] > 3 for it in (*codes, "sold", "sold by a trail")), seen
