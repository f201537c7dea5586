"""Reports what a draft does beyond its own terms, by comparing an account before and after the core's commands."""

from collections.abc import Collection, Iterator

from msgspec import Struct

from contracts.controls import Control
from gateway.assistant.reports import capped, exit_words, order_words
from gateway.assistant.wording import code_in_words, in_prose
from gateway.core.exits import consider, obstacle_to
from gateway.core.stop_orders import cancel_outdated
from gateway.core.transaction import Transaction
from portfolio.orders import TrackedOrder

# An exit with nothing left to close has not been held back.
_CLOSED_OTHERWISE = ("no_position", "insufficient_position")
_OBSTACLES = {"halted": "while the halt lasts", "restricted": "while its ticker is restricted"}
# For a read-back, and for what was done.
_PHRASES = {
    "cancelled": ("would be cancelled", "was cancelled"),
    "asked": ("the broker would be asked to cancel it", "the broker is being asked to cancel it"),
    "held": ("would not fire", "will not fire"),
    "freed": ("could fire again", "can fire again"),
    "tripped": ("A breaker would trip", "A breaker tripped"),
    "reducing": ("could only reduce", "can only reduce"),
    "halted": ("would be halted", "is halted"),
}


class Baseline(Struct, frozen=True):
    """An account's state before a draft is carried out."""

    account: str
    orders: dict[str, TrackedOrder]
    obstacles: dict[str, str | None]
    """By exit, the code that keeps it from firing."""
    controls: dict[str, Control]


def baseline_of(tx: Transaction, account: str) -> Baseline:
    orders = {id: it for id, it in tx.ledger.accounts[account].orders.items() if it.cancel_reason is None}
    return Baseline(account, orders, _obstacles(tx, account), dict(tx.ledger.controls))


def expected_effects(before: Baseline, fork: Transaction, named: Collection[str] = ()) -> list[str]:
    """`fork` has carried the draft out, and is dropped afterwards. `named` holds the orders that the draft cancels."""
    # In a running gateway, the upkeep and the dispatcher do these a moment after the commit.
    name = before.account
    exits = fork.ledger.accounts[name].exits
    fired = [it for id in list(exits) if (it := fork.ledger.accounts[name].exits.get(id)) and consider(fork, name, it)]
    cancel_outdated(fork, name)
    lines = [f"- The exit on {exit_words(it)}: would fire at once, since its level is reached" for it in fired]
    return [*_effects(before, fork, named, is_done=False), *capped(lines)]


def actual_effects(before: Baseline, tx: Transaction, named: Collection[str] = ()) -> list[str]:
    return _effects(before, tx, named, is_done=True)


def _effects(before: Baseline, tx: Transaction, named: Collection[str], *, is_done: bool) -> list[str]:
    say = {key: it[is_done] for key, it in _PHRASES.items()}
    kinds = _breakers(before, tx, say), _cancels(before, tx, named, say), _exits(before, tx, say)
    return [line for kind in kinds for line in capped(list(kind))]


def _breakers(before: Baseline, tx: Transaction, say: dict[str, str]) -> Iterator[str]:
    for key, it in tx.ledger.controls.items():
        is_own = it.target.scope == "bot" or it.target.name == before.account
        if is_own and it.tripped and it != before.controls.get(key):
            until = f"{it.target} {say[it.state]} until an operator resumes it"
            yield f"- {say['tripped']}: {in_prose(it.reason)}. The {until}"


def _cancels(before: Baseline, tx: Transaction, named: Collection[str], say: dict[str, str]) -> Iterator[str]:
    for id in before.orders:
        it = tx.orders.get(id)
        if it and id not in named and (it.cancel_reason or it.status == "cancelled"):
            what = "The stop order at the broker to" if it.order.stop_price else "The working order to"
            outcome = say["asked" if it.is_working else "cancelled"]
            yield f"- {what} {order_words(it)}: {outcome}, since {in_prose(it.cancel_reason or it.reason or '')}"


def _exits(before: Baseline, tx: Transaction, say: dict[str, str]) -> Iterator[str]:
    exits = tx.ledger.accounts[before.account].exits
    for id, code in _obstacles(tx, before.account).items():
        if code != before.obstacles.get(id):
            held = code and f"{say['held']} {_OBSTACLES.get(code) or f'for now ({code_in_words(code)})'}"
            yield f"- The exit on {exit_words(exits[id])}: {held or say['freed']}"


def _obstacles(tx: Transaction, account: str) -> dict[str, str | None]:
    waiting = (it for it in tx.ledger.accounts[account].exits.values() if it.order_id is None)
    codes = {it.id: obstacle_to(tx, account, it) for it in waiting}
    return {id: code for id, code in codes.items() if code not in _CLOSED_OTHERWISE}
