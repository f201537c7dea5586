from decimal import Decimal as D
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from contracts.orders import Fill, Order
from portfolio import ImpossibleOrder, InsufficientCash, InsufficientPosition, Portfolio, Position


def order(side, quantity, price="10", id="o", reserved=None):
    cost = D(quantity) * D(price) if side == "buy" else D(0)
    return Order(id, "SPY", side, D(quantity), D(price), "day", None, cost if reserved is None else D(reserved))


def fill(side, quantity, value, fee="0", id="o"):
    return Fill(id, "SPY", side, D(quantity), D(value), D(fee))


def holding(quantity="10", cost="80", cash="100"):
    return Portfolio(D(cash), {"SPY": Position(D(quantity), D(cost))})


@pytest.mark.parametrize("quantity", [D(0), D(-1), D("NaN"), D("Infinity"), 1, 1.0, None])
def test_an_order_needs_an_exact_positive_quantity(quantity):
    with pytest.raises(ValueError, match="positive Decimals"):
        Order("o", "SPY", "sell", quantity, D(1), "day")


def test_a_buy_moves_the_average_price_and_keeps_fees_out_of_it():
    books = holding()
    books.book(fill("buy", "5", "70", fee="1"))
    assert (books.cash, books.positions["SPY"].avg_price, books.fees, books.realised) == (29, 10, 1, 0)


def test_a_sell_realises_against_the_average_price():
    books = holding()
    books.book(fill("sell", "4", "48", fee="1"))
    assert (books.cash, books.positions["SPY"], books.realised) == (147, Position(D(6), D(48)), 16)


def test_selling_out_in_thirds_leaves_nothing_behind():
    books = holding("3", "100")
    for _ in range(3):
        books.book(fill("sell", "1", "40"))
    assert (books.positions, books.realised) == ({}, 20)


@pytest.mark.parametrize(
    ("impossible", "error"),
    [
        (order("buy", "6.01"), InsufficientCash),
        (order("sell", "3.01"), InsufficientPosition),
        (order("buy", "1", reserved="9"), ImpossibleOrder),
        (order("buy", "1", id="resting-buy"), ImpossibleOrder),
    ],
)
def test_an_impossible_order_raises_by_name_and_changes_nothing(impossible, error):
    books = holding()
    books.reserve(order("buy", "4", id="resting-buy"))
    books.reserve(order("sell", "7", id="resting-sell"))
    before = books.copy()
    with pytest.raises(error):
        books.require_backing(impossible)
    assert books == before


def test_a_reservation_is_consumed_by_fills_and_the_rest_is_released():
    books = holding()
    books.reserve(order("buy", "8"))
    books.book(fill("buy", "3", "27"))
    assert (books.cash, books.available_cash()) == (73, 20)
    books.release("o")
    assert (books.available_cash(), books.reservations, books.reserved) == (73, {}, {})


def test_a_fill_is_a_fact_even_beyond_the_cash_or_the_position():
    books = holding()
    books.reserve(order("buy", "10"))
    books.book(fill("buy", "10", "120"))
    assert (books.cash, books.reserved) == (-20, {})
    books.book(fill("sell", "22", "242", id="never reserved"))
    assert (books.positions["SPY"], books.realised) == (Position(D(-2), D(-22)), 20)


amounts = st.decimals("0.000001", "999999999999", places=6)


@given(st.lists(st.tuples(st.sampled_from(["buy", "sell"]), amounts, amounts, amounts), max_size=12))
def test_any_fills_book_exactly(trades):
    books = holding()
    for trade in trades:
        books.book(fill(*trade))
    position = books.positions.get("SPY", Position(D(0), D(0)))
    signed = [(1 if side == "buy" else -1, *map(Fraction, rest)) for side, *rest in trades]
    assert Fraction(position.quantity) == 10 + sum(sign * quantity for sign, quantity, _, _ in signed)
    assert Fraction(books.cash) == 100 - sum(sign * value + fee for sign, _, value, fee in signed)
    assert Fraction(books.cash) + Fraction(position.cost) == 180 + Fraction(books.realised) - Fraction(books.fees)
