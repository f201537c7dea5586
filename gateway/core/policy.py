"""Puts a policy in force, whole or not at all."""

from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from contracts.amounts import ZERO
from contracts.controls import UNCONFIGURED, Control, Target
from contracts.currencies import SUBUNIT_OF, from_subunits, to_subunits
from contracts.findings import shortened
from contracts.problems import Problem
from gateway.config import AccountSettings, Policy
from gateway.config.edits import Merged, edits_between, merge_policies
from gateway.core.breakers import check_all_breakers
from gateway.core.controls import GATEWAY, bar_if_kept, set_control, tighten
from gateway.core.events import AccountOpened, PolicyChanged
from gateway.core.ledger import Ledger
from gateway.core.orders import cancel_each
from gateway.core.risk_events import DayExtended, Kept
from gateway.core.transaction import Transaction
from gateway.core.unprotected import Stake, at_stake, changed_units, keeping, lifted_limits, unprotected
from portfolio.days import long_day, next_midnight

IfAtStake = Literal["refuse", "keep", "force"]
"""What to do when a file would leave something unprotected. A start-up keeps, since it has nobody to ask."""

_LONGEST_REFUSAL = 4000


class Adopted(Struct, frozen=True, omit_defaults=True):
    """The revision in force. `changed` is false when no new one was needed."""

    revision: int
    changed: bool
    warnings: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()
    """The changes, made over HTTP or in plain language, that are in force on top of the file."""


def adopt_policy(tx: Transaction, policy: Policy, author: str, *, from_file: bool = False, force: bool = False) -> int:
    """Put `policy` in force. Returns its revision."""
    ledger = tx.ledger
    if from_file:
        return apply_file(tx, policy, author, "force" if force else "refuse").revision
    if policy != ledger.policy:
        _check_against_books(policy, ledger)
        _check_connections(policy, ledger.file_policy or Policy())
        _refuse_stakes(tx, policy, force=force)
        _enact(tx, PolicyChanged(policy, author))
    return ledger.revision


def apply_file(
    tx: Transaction,
    file: Policy,
    author: str,
    if_at_stake: IfAtStake = "refuse",
    *,
    file_only: bool = False,
    fault: Callable[[Policy], str | None] = lambda _: None,
) -> Adopted:
    """Apply the file at a start-up or a reload. Changes since the last file stay on top, unless `fault` objects."""
    relabelled = _opened_in_whole_units(file, tx.ledger) if if_at_stake == "keep" else {}
    file = replace(file, accounts=file.accounts | relabelled) if relabelled else file
    ledger, before, written = tx.ledger, tx.ledger.revision, file
    last, in_force = ledger.file_policy or Policy(), ledger.policy

    def merge(file: Policy) -> Merged:
        if file_only:
            return Merged(file, [], [(it, "only the file was wanted") for it in edits_between(last, ledger.policy)])
        return merge_policies(last, ledger.policy, file, fault)

    merged, protected = merge(file), list[Stake]()
    _check_against_books(merged.policy, ledger)
    if if_at_stake != "keep":
        _refuse_stakes(tx, merged.policy, force=if_at_stake == "force")
    else:
        # Twice: an account that is kept may hold instruments that are gone as well.
        for _ in range(2):
            if stakes := at_stake(tx, merged.policy):
                protected += stakes
                merged = merge(file := keeping(written, ledger, {it.target for it in protected}))
    if file != ledger.file_policy or merged.policy != ledger.policy:
        carried = [PolicyChanged(merged.policy, GATEWAY)] if merged.policy != file else []
        _enact(tx, PolicyChanged(file, author, from_file=True), *carried, written=written)
    missing = {Target("account", name) for name in file.accounts.keys() - written.accounts.keys()}
    _bar_buys(tx, missing | {it.target for it in protected})
    warnings = (
        *(f"{it.what}. It stays in force, for sells only, until the file has it again" for it in protected),
        *(f"the change {edit}, made since the last file, is dropped: {why}" for edit, why in merged.dropped),
        *(
            f"accounts.{name} was opened in {it.currency} and stays so, and buys nothing that is priced in hundredths; "
            f'write currency = "{it.currency}" if its cash is in that, or else use a new account name'
            for name, it in relabelled.items()
        ),
        *lifted_limits(in_force, ledger.policy),
        *left_behind(ledger),
    )
    return Adopted(ledger.revision, ledger.revision != before, warnings, tuple(map(str, merged.kept)))


def _opened_in_whole_units(file: Policy, ledger: Ledger) -> dict[str, AccountSettings]:
    """The accounts that the file keeps in pence and the store in pounds, as earlier versions took "GBp" to mean."""
    stored = {name: it.currency for name, it in ledger.accounts.items() if it.currency in SUBUNIT_OF}
    return {
        name: replace(it, currency=stored[name])
        for name, it in file.accounts.items()
        if name in stored and it.currency == SUBUNIT_OF[stored[name]].code
    }


def left_behind(ledger: Ledger) -> Iterator[str]:
    """List the positions and stops that the policy in force does not protect."""
    for stake in unprotected(ledger, ledger.policy):
        counted = ", and its positions still count in max_total_exposure" if stake.target.scope == "account" else ""
        yield f"{stake.what}. No stop there can sell{counted}"
    for name, limits in ledger.policy.account_limits.items():
        barred = {it.ticker for it in ledger.accounts[name].exits.values()} & limits.general.restricted
        if barred and not limits.general.is_shadow("restricted"):
            yield f"{name} has stops on {', '.join(sorted(barred))}, which cannot sell while restricted"


def _refuse_stakes(tx: Transaction, policy: Policy, *, force: bool) -> None:
    if stakes := list(changed_units(tx.ledger, policy)):
        fix = "wind it down first; prices would be wrong by 100 times, so it cannot be done even by force"
    elif stakes := [] if force else at_stake(tx, policy):
        fix = "put it back, or wind it down first; `ordergate reload --force` or ?force=true leaves it unprotected"
    else:
        return
    what = shortened(". ".join(it.what for it in stakes), _LONGEST_REFUSAL)
    raise Problem("protection_at_stake", f"{what}. Nothing was changed: {fix}")


def _enact(tx: Transaction, *changes: PolicyChanged, written: Policy | None = None) -> None:
    """Emit the policy changes, of which the last stays in force. `written` is the file without what was kept."""
    ledger, old, policy = tx.ledger, tx.ledger.policy, changes[-1].policy
    for name in sorted(old.accounts.keys() - policy.accounts.keys()):
        cancel_each(tx, name, lambda tracked: tracked.sent_at is None, "its account was removed")
    for name, settings in policy.accounts.items():
        if name in old.accounts and settings.timezone != old.accounts[name].timezone:
            _extend_day(tx, name, settings.timezone)
    for change in changes:
        tx.emit(change)
    for ticker in sorted((old.in_subunits.keys() ^ policy.in_subunits.keys()) & ledger.quotes.keys()):
        # The feed's figure is the same, and now means another price.
        convert = from_subunits if ticker in policy.in_subunits else to_subunits
        tx.set_quote(ticker, ledger.quotes[ticker].repriced(convert))
    gone = {name: it for name, it in old.accounts.items() if name not in (written or policy).accounts}
    opened = [name for name in policy.accounts if name not in ledger.accounts]
    for name in opened:
        tx.emit(_opening(name, policy))
    for name in policy.accounts:
        if name not in old.accounts:
            _inherit_halts(tx, name, gone)
        cancel_restricted(tx, name)
    check_all_breakers(tx)


def _extend_day(tx: Transaction, name: str, new_zone: str) -> None:
    ledger, now = tx.ledger, tx.now
    earlier = ledger.accounts[name].long_day
    end = earlier.until if earlier and now < earlier.until else next_midnight(ledger.settings(name).timezone, now)
    tx.emit(DayExtended(name, long_day(ledger.day(name, now), end, new_zone)))


def _inherit_halts(tx: Transaction, name: str, gone: dict[str, AccountSettings]) -> None:
    """Carry halts over to an account that appears as another of its kind goes, since it may be a rename."""
    ledger, target, settings = tx.ledger, Target("account", name), tx.ledger.settings(name)
    for earlier, was in gone.items():
        if (was.executor, was.currency) != (settings.executor, settings.currency):
            continue
        if (held := ledger.controls.get(Target("account", earlier).key)) and held.tripped != UNCONFIGURED:
            reason = f"it replaced {earlier}: {held.reason}"
            tighten(tx, replace(held, target=target, reason=reason, time=tx.now))
        if earlier in ledger.policy.accounts and not was.is_paper and was.connection == settings.connection:
            reason = f"{earlier} still has positions or orders at the same broker"
            tighten(tx, Control(target, "reducing", GATEWAY, reason, tx.now))


def _bar_buys(tx: Transaction, kept: set[Target]) -> None:
    """Block buys of what is kept only for its stops, and lift the block from what no longer is."""
    if (keys := tuple(sorted(it.key for it in kept))) != tx.ledger.kept:
        tx.emit(Kept(keys))
    for control in list(tx.ledger.controls.values()):
        if control.tripped == UNCONFIGURED and control.target not in kept:
            set_control(tx, Control(control.target, "active", GATEWAY, "it is back in the file, or was let go", tx.now))
    for target in sorted(kept, key=str):
        bar_if_kept(tx, target)


def cancel_restricted(tx: Transaction, name: str) -> None:
    limits = tx.ledger.policy.account_limits[name].general
    if not limits.is_shadow("restricted"):
        cancel_each(tx, name, lambda tracked: tracked.order.ticker in limits.restricted, "its ticker is restricted")


def _opening(name: str, policy: Policy) -> AccountOpened:
    """The event that opens an account. One with a broker opens empty, and then takes its state from there."""
    settings = policy.accounts[name]
    if not settings.is_paper:
        return AccountOpened(name, settings.executor, settings.currency, ZERO, {}, settings.kind)
    positions = {}
    for ticker, it in settings.positions.items():
        price = from_subunits(it.avg_price) if ticker in policy.in_subunits else it.avg_price
        positions[ticker] = settings.accounting.position(it.quantity, it.quantity * price, it.leverage)
    return AccountOpened(name, settings.executor, settings.currency, settings.cash, positions, settings.kind)


def _check_connections(policy: Policy, file_policy: Policy) -> None:
    """Refuse a request that would send a broker's keys, or an account's orders, somewhere else."""
    for name, settings in policy.accounts.items():
        if settings.connection != file_policy.accounts.get(name, AccountSettings()).connection:
            raise Problem("invalid_policy", f"accounts.{name}: only the configuration file says how to reach a broker")


def _check_against_books(policy: Policy, ledger: Ledger) -> None:
    for name, account in ledger.accounts.items():
        if (settings := policy.accounts.get(name)) is None:
            continue
        fixed = {"executor": account.executor, "currency": account.currency, "kind": account.portfolio.kind}
        for key, stored in fixed.items():
            if getattr(settings, key) != stored:
                detail = f"accounts.{name}.{key} was stored as {stored} and cannot change; use a new account name"
                raise Problem("invalid_policy", detail)
