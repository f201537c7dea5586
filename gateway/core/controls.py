"""Halts and resumes, by a person or by a quarantine."""

from msgspec.structs import replace

from contracts.controls import LOSS_LIMITS, QUARANTINE, STRICTNESS, UNCONFIGURED, Control, Target
from contracts.decisions import Decision
from contracts.problems import Problem
from gateway.config.tokens import Token
from gateway.core.orders import cancel_each
from gateway.core.risk_events import StateSet, Struck
from gateway.core.transaction import Transaction
from portfolio.orders import TrackedOrder

GATEWAY = "ordergate"
"""Who acted, when nobody did."""
MAX_CONTROLS = 10_000

# A bot is not to blame for these.
_NO_STRIKE = frozenset({"halted", "reduce_only", "batch_rejected", "no_equity", "rule_failed", *LOSS_LIMITS}) | {
    "no_quote",
    "stale_quote",
    "suspect_quote",
    "one_sided_quote",
    "not_as_shown",
    "nothing_to_cancel",
    "not_replaced",
}


def set_control(tx: Transaction, control: Control) -> None:
    """Put a control in force, and cancel each working order that it would not admit."""
    if control.state != "active" and control.target.scope in ("bot", "ticker") and not _has_room(tx, control):
        raise Problem("invalid_request", f"{MAX_CONTROLS} halts are in force; resume some, or halt an account")
    tx.emit(StateSet(control))
    if control.state == "active":
        return

    def is_barred(tracked: TrackedOrder) -> bool:
        if tracked.exit_id and control.tripped == QUARANTINE:
            return False
        if control.state == "reducing" and not tx.ledger.accounts[tracked.account].adds_exposure(tracked.order):
            return False
        return control.covers(tracked.account, tracked.bot, tracked.order.ticker)

    accounts, target = tx.ledger.accounts.keys(), control.target
    for name in accounts & {target.name} if target.scope == "account" else list(accounts):
        cancel_each(tx, name, is_barred, f"{control.target} is {control.state}")


def tighten(tx: Transaction, control: Control) -> None:
    """Set `control`, unless one as strict is in force already."""
    held = tx.ledger.controls.get(control.target.key)
    if held is None or _rank(control) > _rank(held):
        set_control(tx, control)


def bar_if_kept(tx: Transaction, target: Target) -> None:
    """Block entries of an account or ticker that the file has dropped and that is kept only for its stops."""
    if target.key in tx.ledger.kept:
        reason = "it is missing from the configuration file, and is kept for its stops"
        tighten(tx, Control(target, "reducing", GATEWAY, reason, tx.now, UNCONFIGURED))


def follow_renamed_bots(tx: Transaction, before: dict[str, Token], after: dict[str, Token]) -> None:
    """Carry a bot's halt over when its token is renamed, since a bot goes by its token's name."""
    names = {token.sha256: name for name, token in after.items()}
    for name, token in before.items():
        if (held := tx.ledger.controls.get(Target("bot", name).key)) and token.sha256 in names:
            tighten(tx, replace(held, target=Target("bot", names[token.sha256])))


def count_strikes(tx: Transaction, account: str, bot: str | None, decision: Decision) -> None:
    """Quarantine a bot that keeps being rejected, or its account if the bot has no name."""
    if (quarantine := tx.ledger.policy.account_limits[account].general.quarantine) is None:
        return
    target = Target("bot", bot) if bot else Target("account", account)
    # What it sends while it is out must not count against it once it is back.
    if (held := tx.ledger.controls.get(target.key)) and held.state == "halted":
        return
    rejected = [verdict for verdict in decision.verdicts if verdict.status == "rejected"]
    if not (strikes := sum(verdict.code not in _NO_STRIKE for verdict in rejected) + (decision.status == "refused")):
        return
    earlier = tx.ledger.accounts[account].activity.strikes.get(bot or "", ())
    times = tuple(time for time in earlier if tx.now - time < quarantine.window) + (tx.now,) * strikes
    is_out = len(times) >= quarantine.rejections
    tx.emit(Struck(account, bot or "", () if is_out else times))
    if is_out:
        reason = f"quarantined after {len(times)} rejections within {quarantine.window} on {account}"
        tighten(tx, Control(target, "halted", GATEWAY, reason, tx.now, QUARANTINE))


def _rank(control: Control) -> tuple[int, bool]:
    """Order controls by strictness. One that lifts by itself ranks lower, so it never replaces one that does not."""
    return STRICTNESS[control.state], control.tripped != UNCONFIGURED


def _has_room(tx: Transaction, control: Control) -> bool:
    return control.target.key in tx.ledger.controls or len(tx.ledger.controls) < MAX_CONTROLS
