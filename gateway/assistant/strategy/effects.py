"""Previews and executes a draft that keeps, starts or stops a strategy, through the core's commands."""

from typing import Any

from contracts.bars import BarSeries
from contracts.extras import require_strategies
from contracts.problems import Problem
from contracts.strategies import StrategyRecord, StrategyVerdict
from gateway.assistant.effects import Actor, Executed, Preview
from gateway.assistant.side_effects import actual_effects, baseline_of, expected_effects
from gateway.assistant.state import Draft, Figures, Item
from gateway.assistant.strategy.rule import written
from gateway.assistant.wording import in_prose
from gateway.config import Policy
from gateway.core.preconditions import changed
from gateway.core.strategies import activate, add_strategy, for_account, stop
from gateway.core.transaction import Transaction
from gateway.core.views.strategies import strategy_view
from gateway.strategies.contract import judge_strategy


def judge(policy: Policy, account: str, strategy: dict[str, Any]) -> StrategyVerdict:
    return for_account(policy, account, judge_strategy(strategy, policy.trading_rules(account)))


def preview_strategy(tx: Transaction, item: Item, actor: Actor) -> Preview:
    """Dry-runs it in `tx`, which is then dropped. Raises the `Problem` that confirming it would raise."""
    lines = _plan(tx, item, actor)
    before = baseline_of(tx, actor.account)
    _carry_out(tx, item, actor, None)
    return Preview(("If confirmed now:", *lines, *expected_effects(before, tx)), Figures(strategy=lines))


def execute_strategy(tx: Transaction, draft: Draft, actor: Actor, bars: BarSeries | None) -> Executed:
    """`bars` are those stored for it, which only warm it up."""
    (item,) = draft.items
    if not draft.figures or _plan(tx, item, actor) != draft.figures.strategy:
        raise changed("the account's strategies have changed")
    before = baseline_of(tx, actor.account)
    it = _carry_out(tx, item, actor, bars)
    rule, view = it.strategy, strategy_view(tx.ledger, it, bars)
    outcomes = {
        "active": (
            f"is running on the account {it.account}, and acts from the next {rule.timeframe} bar of {rule.ticker} on"
        ),
        "draft": "is kept as a draft, and trades nothing until an operator activates it",
        "stopped": "is stopped",
    }
    warnings = (f"Warning: {each}" for each in view.warnings)
    return Executed([f"{rule.name} ({it.id}) {outcomes[it.state]}.", *actual_effects(before, tx), *warnings])


def _running(tx: Transaction, actor: Actor, name: str) -> StrategyRecord | None:
    tx.ledger.settings(actor.account)  # Raises if the account was removed meanwhile.
    records = tx.ledger.accounts[actor.account].strategies.values()
    return next((it for it in records if it.state == "active" and it.strategy.name == name), None)


def _plan(tx: Transaction, item: Item, actor: Actor) -> tuple[str, ...]:
    running = _running(tx, actor, item.values.get("name", ""))
    if item.rule is None:
        if running is None:
            raise Problem("invalid_request", f"{item.values['name']} is not running")
        return (
            f"- {running.strategy.name} ({running.id}) would give no more signals, "
            "and its working entries would be cancelled. Its position and the exits on it would stay.",
        )
    verdict = judge(tx.ledger.policy, actor.account, written(item.rule))
    if verdict.strategy is None or verdict.strategy != item.strategy:
        raise Problem(
            "invalid_request",
            in_prose(verdict.reason) if verdict.reason else "The policy has changed; state it again",
        )
    name = verdict.strategy.name
    if running and running.strategy == verdict.strategy:
        return (f"- {name} is running already, and would go on.",)
    if not actor.is_operator:
        return (f"- {name} would be kept as a draft. Only an operator can activate it.",)
    require_strategies()
    if name in actor.token_names:
        raise Problem(
            "name_in_use",
            f'A token is called {name}, and a strategy is a bot of its own; say "call it" and another name',
        )
    executor = "on paper" if tx.ledger.settings(actor.account).executor == "paper" else "through its broker"
    replaces = (
        f'- It would replace the running {name} ({running.id}). To run both, say "call it" and another name.'
        if running
        else ""
    )
    return tuple(
        filter(
            None,
            (f"- {name} would start to trade {executor}, and its orders would need no confirmation.", replaces),
        )
    )


def _carry_out(tx: Transaction, item: Item, actor: Actor, bars: BarSeries | None) -> StrategyRecord:
    if item.rule is None or item.strategy is None:
        running = _running(tx, actor, item.values["name"])
        assert running  # `_plan` has found it.
        return stop(tx, running.id, actor.author)
    record = add_strategy(tx, actor.account, item.strategy, actor.author)
    return activate(tx, record.id, actor.author, bars.last if bars else None) if actor.is_operator else record
