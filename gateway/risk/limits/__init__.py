"""Runs the risk limits on one sized order. Each is a function, named after its row in `contracts.limit_table`."""

from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from contracts.amounts import plain, round_down
from contracts.findings import Finding, finding
from contracts.limit_table import LIMITS
from contracts.limits import Breach
from gateway.risk.limits import custom, loss, margin, market, pace, size
from gateway.risk.limits.proposal import Objection, Proposal
from gateway.risk.measures import MissingData
from gateway.risk.sizing import too_small

_Check = Callable[[Proposal, Any], Objection | None]
"""Of an order and the limit's own setting."""

_FUNCTIONS = vars(loss) | vars(margin) | vars(market) | vars(pace) | vars(size)
_CHECKS: dict[str, _Check] = {key: _FUNCTIONS[key] for key, it in LIMITS.items() if not it.asks and it.binds != "none"}


class Ruling(Struct, frozen=True):
    """The first enforced limit that an order breaches, and every shadow one."""

    why: Finding | None = None
    breach: Breach | None = None
    shadow: tuple[Breach, ...] = ()


_CLEAR = Ruling()
# No limit or rule can have this name, so it is never in shadow mode.
_MAINTENANCE = "maintenance margin"


def rule_on(proposal: Proposal) -> Ruling:
    limits, objections = proposal.limits, {}
    # A buy that covers an adopted short is bound by neither the limits on entries nor those on closes.
    role = "closes" if not proposal.order.opens else "entries" if proposal.opening else "both"
    for name, check in _applying(limits.in_force, role, proposal.snapshot.exit_id is not None):
        try:
            if objection := check(proposal, getattr(limits, name)):
                objections[name] = objection
        except Exception as error:
            objections[name] = _failure(name, error)
    if role == "entries" and proposal.snapshot.kind.carries_shorts:
        try:
            if objection := margin.maintenance_margin(proposal):
                objections[_MAINTENANCE] = objection
        except MissingData as error:
            objections[_MAINTENANCE] = Objection(error.why)
    for name in limits.rules:
        try:
            if objection := custom.rule(proposal, name):
                objections[name] = objection
        except (Exception, SystemExit) as error:
            objections[name] = _failure(name, error)
    return _ruling(proposal, objections) if objections else _CLEAR


@lru_cache(maxsize=1024)
def _applying(in_force: frozenset[str], role: str, is_exit: bool) -> list[tuple[str, _Check]]:
    limits = [LIMITS[key] for key in _CHECKS if key in in_force]
    return [
        (it.key, _CHECKS[it.key]) for it in limits if it.binds in (role, "both") and not (is_exit and it.exempts_exits)
    ]


def _failure(name: str, error: BaseException) -> Objection:
    if isinstance(error, MissingData):
        return Objection(replace(error.why, message=f"{name} cannot be checked: {error.why.message}"))
    # Only the type: the text of an exception from a user's rule may hold a secret.
    return Objection(finding("rule_failed", name=name, why=f"it raised {type(error).__name__}"))


def _ruling(proposal: Proposal, objections: dict[str, Objection]) -> Ruling:
    shadow = tuple(it.breach(name) for name, it in objections.items() if proposal.limits.is_shadow(name))
    enforced = {name: it for name, it in objections.items() if not proposal.limits.is_shadow(name)}
    if not enforced:
        return Ruling(shadow=shadow)
    name, first = next(iter(enforced.items()))
    if (largest := _largest_passing(proposal, [it.room for it in enforced.values()])) is None:
        return Ruling(first.why, first.breach(name), shadow)
    why = replace(first.why, message=f"{first.why.message}; a quantity of {plain(largest)} would pass")
    breach = replace(first.breach(name), max_quantity=largest, max_notional=largest * proposal.order.price)
    return Ruling(why, breach, shadow)


def _largest_passing(proposal: Proposal, rooms: list[Decimal | None]) -> Decimal | None:
    known = [room for room in rooms if room is not None and room > 0]
    if len(known) < len(rooms):
        return None
    quantity = round_down(min(known), proposal.instrument.step)
    if too_small(quantity, proposal.order.price, proposal.instrument):
        return None
    return quantity if not proposal.order.leverage or margin.is_margined_at(proposal, quantity) else None
