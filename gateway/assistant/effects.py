"""Previews and executes a draft, through the core's commands to change the policy, decide on orders and halt."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from contracts.action_table import SIZES
from contracts.amounts import plain, to_json, to_json_with_numbers
from contracts.controls import Target
from contracts.decisions import Decision
from contracts.limit_table import LIMITS
from contracts.loop import Restraint
from contracts.problems import Problem
from gateway.assistant.entry_risk import risk_lines
from gateway.assistant.leverage import position_size
from gateway.assistant.reports import cancel_preview, capped, decision_lines, exit_lines, preview_lines, setting
from gateway.assistant.side_effects import actual_effects, baseline_of, expected_effects
from gateway.assistant.state import Draft, Figures, Item
from gateway.assistant.wording import name_of
from gateway.config import Policy
from gateway.config.convert import InvalidInput, convert, load_json
from gateway.config.limits import EVERY_TICKER, Limits, TickerLimits
from gateway.core.breakers import set_state
from gateway.core.decide import Submission, decide, preview
from gateway.core.ledger import Ledger
from gateway.core.policy import adopt_policy
from gateway.core.preconditions import changed
from gateway.core.records import Labels
from gateway.core.transaction import Transaction

_PROMPT = "plain-language"
_NUMBERS = (*SIZES, "limit_price", "leverage")
_BY_SCOPE = {key for key, it in LIMITS.items() if it.set_for in ("group", "scope")}
_FLAGS = {key for key, it in LIMITS.items() if it.unit == "flag"}


class Actor(Struct, frozen=True):
    account: str
    author: str
    bot: str | None
    check_policy: Callable[[Policy], Policy]
    """Raises a `Problem` for a policy that may not be adopted."""
    is_operator: bool = False
    token_names: frozenset[str] = frozenset()
    """No strategy may run under one of these."""


class Executed(Struct, frozen=True):
    lines: list[str]
    """They hold account data, so they are never stored or shown to a model."""
    decision: Decision | None = None


class Preview(Struct, frozen=True):
    """What confirming a draft would do, or else why it cannot be done."""

    lines: tuple[str, ...] = ()
    figures: Figures | None = None
    obstacle: str | None = None


def action_of(values: dict[str, str]) -> dict[str, Any]:
    # A price that names its currency stays text.
    numbers = {name: Decimal(it) for name, it in values.items() if name in _NUMBERS and " " not in it}
    action = {name: numbers.get(name, it) for name, it in values.items() if name != "basis"}
    return action | {"notional": position_size(values)} if "notional" in values else action


def with_limits(policy: Policy, actor: Actor, items: Sequence[Item]) -> Policy:
    """`policy`, with these changes to the account's own limits."""
    settings = policy.accounts[actor.account]
    limits = load_json(to_json(settings.limits))
    try:
        for item in items:
            _set_limit(limits, item)
        settings = replace(settings, limits=convert(limits, Limits))
    except InvalidInput as error:
        raise Problem("invalid_policy", str(error)) from None
    return actor.check_policy(replace(policy, accounts=policy.accounts | {actor.account: settings}))


def _set_limit(limits: dict[str, Any], item: Item) -> None:
    key, values = item.limit or "", item.values
    if key not in values:
        raise InvalidInput(f'"{item.words}" names no limit')
    value, scope, table = values[key], values.get("ticker") or values.get("group"), limits
    if key == "restricted":
        limits[key] = [it for it in limits.get(key, ()) if it != value] + [value] * (item.kind == "limit")
        return
    if key in _BY_SCOPE:
        table, key = limits.setdefault(key, {}), scope or EVERY_TICKER
    elif scope and ("group" in values or key not in TickerLimits.__struct_fields__):
        raise InvalidInput(f"{key} cannot be set for {scope} alone")
    elif scope:
        table = limits.setdefault("tickers", {}).setdefault(scope, {})
    if item.kind == "limit":
        table[key] = value == "true" if item.limit in _FLAGS else value
    else:
        table.pop(key, None)


def _submission(draft: Draft, actor: Actor, figures: Figures | None = None) -> Submission:
    shown, pinned = (figures.orders, figures.pinned) if figures else (None, {})
    actions = [action_of(item.values | pinned.get(index, {})) for index, item in enumerate(draft.orders)]
    actions += [{"ticker": it.ticker, "action": "cancel", "order_id": it.id} for it in draft.cancels]
    response = to_json_with_numbers({"actions": actions, "reasoning": "\n".join(draft.words)})
    restraint = Restraint(shown=shown, cancels=tuple(it.id for it in draft.cancels) or None)
    return Submission(actor.account, response, Labels(actor.bot, prompt=_PROMPT), key=draft.key, restraint=restraint)


def preview_draft(ledger: Ledger, now: datetime, draft: Draft, actor: Actor) -> Preview:
    """Dry-runs the draft, then carries it out on a fork. Raises the `Problem` that confirming it would raise."""
    lines, figures = _dry_run(ledger, now, draft, actor)
    fork = Transaction(ledger, now)
    before = baseline_of(fork, actor.account)
    _carry_out(fork, draft, actor, figures)
    lines += expected_effects(before, fork, {it.id for it in draft.cancels})
    return Preview(("If confirmed now:", *lines) if lines else (), figures)


def _dry_run(ledger: Ledger, now: datetime, draft: Draft, actor: Actor) -> tuple[list[str], Figures]:
    tx = Transaction(ledger, now)
    if draft.limits:
        adopt_policy(tx, with_limits(ledger.policy, actor, draft.limits), actor.author)
    figures = Figures(limits=_changes(ledger.policy, tx.ledger.policy, actor.account, draft))
    lines = [f"- {change}" for change in dict.fromkeys(figures.limits)]
    lines += cancel_preview(ledger.accounts[actor.account], draft.cancels) if draft.cancels else []
    if draft.orders or draft.cancels:
        decision, admission = preview(tx.ledger, now, _submission(draft, actor))
        shown, risks = admission.shown(), risk_lines(admission.proposals)
        currency, tolerance = ledger.accounts[actor.account].currency, ledger.policy.approval_tolerance_pct
        lines += preview_lines(decision, shown, risks, currency, tolerance)
        figures = replace(figures, orders=shown, exits=exit_lines(decision), pinned=_pinned(draft, decision))
    return lines, figures


def _pinned(draft: Draft, decision: Decision) -> dict[int, dict[str, str]]:
    pinned = {}
    for item, verdict in zip(draft.orders, decision.verdicts, strict=False):
        if item.values.get("action") == "close" and verdict.action:
            pinned[verdict.index] = {"action": str(verdict.action)}
        elif leverage := verdict.order.leverage if verdict.order else verdict.leverage:
            pinned[verdict.index] = {"leverage": plain(leverage)}
    return pinned


def _changes(old: Policy, new: Policy, account: str, draft: Draft) -> tuple[str, ...]:
    def change(item: Item) -> str:
        before, after = _in_force(old, account, item), _in_force(new, account, item)
        return f"stays {after}" if before == after else f"goes from {before} to {after}"

    return tuple("; ".join([f"{name_of(it)} {change(it)}", *_exceptions(new, account, it)]) for it in draft.limits)


def _exceptions(policy: Policy, account: str, item: Item) -> Iterator[str]:
    """Where the limit will not bind as it reads: in shadow mode, and on the tickers that have a value of their own."""
    limits, key = policy.account_limits[account], item.limit or ""
    if item.kind == "limit" and limits.general.is_shadow(key):
        yield "it is in shadow mode, so a breach is recorded and nothing is blocked"
    if item.ticker is None:
        own = {it: getattr(each, key, None) for it, each in sorted(limits.by_ticker.items())}
        kept = [f"{it} {setting(value)}" for it, value in own.items() if value != getattr(limits.general, key, None)]
        if kept:
            yield f"a ticker's own value applies instead: {', '.join(capped(kept))}"


def _in_force(policy: Policy, account: str, item: Item) -> str:
    """The effective value of the item's limit. A shared limit still applies once the account's own is lifted."""
    values = item.values
    value = getattr(policy.account_limits[account].of(values.get("ticker", "")), item.limit or "", None)
    if isinstance(value, dict):
        value = value.get(values.get("ticker") or values.get("group") or EVERY_TICKER)
    return setting(value)


def execute_draft(tx: Transaction, draft: Draft, actor: Actor) -> Executed:
    """Executes a confirmed draft, within the figures read back."""
    figures = draft.figures or Figures()
    tx.ledger.settings(actor.account)  # Raises if the account was removed meanwhile.
    if figures.exits and _dry_run(tx.ledger, tx.now, draft, actor)[1].exits != figures.exits:
        raise changed("the exits would come out otherwise")
    before = baseline_of(tx, actor.account)
    done = _carry_out(tx, draft, actor, figures)
    return replace(done, lines=[*done.lines, *actual_effects(before, tx, {it.id for it in draft.cancels})])


def _carry_out(tx: Transaction, draft: Draft, actor: Actor, figures: Figures) -> Executed:
    """Limits go first, so that they bind its orders."""
    lines, decision = [], None
    if draft.limits:
        policy = with_limits(tx.ledger.policy, actor, draft.limits)
        if _changes(tx.ledger.policy, policy, actor.account, draft) != figures.limits:
            raise changed("the limits in force have changed")
        revision = adopt_policy(tx, policy, actor.author)
        lines += [f"The policy is at revision {revision}.", *(f"- On {actor.account}, {it}" for it in figures.limits)]
    if draft.orders or draft.cancels:
        submission = _submission(draft, actor, figures)
        decision = msgspec.json.decode(decide(tx, submission).body, type=Decision)
        lines += [f"Decision {decision.id}, on the account {actor.account}:", *decision_lines(decision)]
    if draft.pauses:
        target = Target("account", actor.account)
        set_state(tx, target, "halted", actor.author, "paused in a conversation", may_loosen=False)
        lines.append(f"{actor.account} is halted. An operator can lift that with `ordergate resume`.")
    return Executed(lines, decision)
