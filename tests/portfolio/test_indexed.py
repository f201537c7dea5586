"""Each index gives what a scan of its table would, through any changes and copies."""

import random
from decimal import Decimal

import msgspec
import pytest
from msgspec.structs import replace

from contracts.exits import Exit, StopOrderState
from contracts.market import Quote, Suspect, Wide
from contracts.orders import Order
from gateway.core.ledger import Ledger
from portfolio.indexed import Exits, WorkingOrders
from portfolio.orders import TrackedOrder
from portfolio.versioned import Versioned
from tests.harness import MONDAY, Core, buy

TICKERS, IDS, ONE = ("A", "B", "C"), [f"o{it}" for it in range(12)], Decimal(1)
WAYS = {"stop_loss": -1, "trailing_price": -1, "take_profit": 1, "peak": 1}
TROUBLES = {"order_id": "o"}, {"held_by": "halted"}, {"attempts": 1}, {"stop_order": StopOrderState(reached_at=MONDAY)}


def any_order(rng, id, old):
    if old:
        status = rng.choice(["sent", "unknown", "open", "partially_filled"])
        return replace(old, status=status, cancel_reason=rng.choice([None, "why"]))
    order = Order(id, rng.choice(TICKERS), rng.choice(["buy", "sell"]), ONE, ONE, "gtc", None, ONE)
    exit_id = None if order.opens else rng.choice([None, "e"])
    others = {key: tuple(rng.sample(IDS, rng.randrange(3))) for key in ("funded_by", "replaces")}
    order = replace(order, stop_price=exit_id and rng.choice([None, ONE]), **others)
    return TrackedOrder(order, "paper", "d", MONDAY, exit_id=exit_id)


def any_exit(rng, id, old):
    quantity = Decimal(rng.randint(1, 3))
    armed = old or Exit(id, rng.choice(TICKERS), quantity, short=rng.random() < 0.2)
    prices = {key: rng.choice([None, 10 + way * armed.sign * Decimal(rng.randint(1, 3))]) for key, way in WAYS.items()}
    trouble = rng.choice([*TROUBLES, *[{}] * 20])
    return Exit(id, armed.ticker, quantity, short=armed.short, **prices, **trouble)


def check_orders(table, plain):
    def those(is_wanted):
        return [it for it in plain.values() if is_wanted(it)]

    assert table.on("A") == those(lambda it: it.order.ticker == "A")
    assert table.on_any({"C": 1, "A": 1, "Z": 1}) == those(lambda it: it.order.ticker != "B")
    assert table.of("entry") == those(lambda it: it.order.opens)
    assert table.of("stop", "B") == those(lambda it: it.order.stop_price and it.order.ticker == "B")
    assert table.of("close") == those(lambda it: not (it.order.opens or it.order.stop_price))
    assert table.after("o1") == those(lambda it: "o1" in it.order.funded_by or "o1" in it.order.replaces)
    assert table.sent() == those(lambda it: it.status != "new")
    assert table.in_doubt() == those(lambda it: it.is_in_doubt)
    assert table.cancelling() == those(lambda it: it.cancel_reason)
    assert table.unsent() == those(lambda it: it.status == "new" and not it.is_exit_close)
    assert list(table.unsent_exits()) == those(lambda it: it.status == "new" and it.is_exit_close)


def is_past_peak(armed, quote):
    return armed.peak and (quote.ask < armed.peak if armed.short else quote.bid > armed.peak)


def check_exits(table, plain):
    held = [it for it in plain.values() if it.ticker == "A"]
    assert table.on("A") == held
    for bid in map(Decimal, range(6, 14)):
        quote = Quote(bid, bid + 1)
        is_reached = any(
            it.trigger_at(quote) or it.price_in(quote) == it.peak or is_past_peak(it, quote) for it in held
        )
        is_busy = any(it.order_id or it.held_by or it.attempts or it.stop_order for it in held)
        assert table.affected_by({"A": quote}, ["A", "Z"]) == (held if is_reached or is_busy else [])
    for doubt in {"wide": Wide(ONE, ONE, ONE)}, {"suspect": Suspect(ONE, ONE, None)}:
        assert table.affected_by({"A": Quote(Decimal(10), Decimal(10), **doubt)}, ["A"]) == held
    assert table.affected_by({}) == list(plain.values())
    for position in range(-4, 9):
        is_same_side = all(position < 0 if it.short else position > 0 for it in held)
        assert table.fit("A", Decimal(position)) == (is_same_side and sum(it.quantity for it in held) <= abs(position))


@pytest.mark.parametrize(
    ("kind", "any_value", "check"), [(WorkingOrders, any_order, check_orders), (Exits, any_exit, check_exits)]
)
def test_an_index_agrees_with_a_scan_and_no_copy_sees_anothers_changes(kind, any_value, check):
    for rng in map(random.Random, range(40)):
        tables = [(kind(), {})]
        for _ in range(150):
            (table, plain), id, roll = rng.choice(tables[-3:]), rng.choice(IDS), rng.random()
            if roll < 0.1:
                tables.append((table.copy(), plain.copy()))
            elif roll < 0.45:
                assert table.remove(id) == plain.pop(id, None)
            elif roll < 0.9:
                table[id] = plain[id] = any_value(rng, id, plain.get(id))
            else:
                check(table, plain)
        for table, plain in tables:
            assert list(table.items()) == list(plain.items())
            check(table, plain)


def test_a_checkpoint_gives_indexed_tables_back():
    core = Core()
    core.submit(buy("SPY", quantity=1, stop_loss="5%"), buy("GLD", quantity=1, limit_price=150))
    stored = msgspec.json.encode({"accounts": core.ledger.accounts})
    account = msgspec.json.decode(stored, type=Ledger).accounts["paper"]
    assert (len(account.exits.on("SPY")), len(account.orders.of("entry", "GLD"))) == (1, 1)


def test_a_versioned_table_always_knows_its_latest_changes_and_not_all_of_them():
    table = Versioned({"A": 0})
    first, versions = table.version, []
    for count in range(500):
        versions.append(table.version)
        table = table.copy()
        table["A"] = count + 1
        since = max(0, count - 60)
        assert table.changes_since(versions[since]) == {"A": since}
    assert table.changes_since(first) is None
