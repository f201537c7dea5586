"""Handles one message: loads the conversation, parses, runs the turn, and commits its effect with the new state."""

import secrets
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from contracts.decisions import Decision
from contracts.problems import Problem
from gateway.assistant import reports
from gateway.assistant.effects import Actor, Executed, Preview, execute_draft, preview_draft
from gateway.assistant.grammar.meaning import Vocabulary
from gateway.assistant.interpretation import ParsedMessage, parse_message, with_any_name
from gateway.assistant.replay import run_replay
from gateway.assistant.reply import MessageReply, reply_to, stored_reply
from gateway.assistant.state import Conversation, Draft
from gateway.assistant.state_machine import (
    ExecuteDraft,
    LookUp,
    RunReplay,
    StrategyWork,
    Turn,
    TurnContext,
    role_refusal,
)
from gateway.assistant.strategy.effects import execute_strategy, judge, preview_strategy
from gateway.assistant.strategy.interpretation import with_strategy
from gateway.assistant.strategy.turns import take_turn
from gateway.assistant.strategy.work import StrategyWorker
from gateway.core.transaction import Transaction
from gateway.history.replay_report import CannotReplay
from gateway.risk import AccountSnapshot
from gateway.runtime.engine import Engine
from gateway.runtime.workers import run_queued
from gateway.storage.bars import one_series
from gateway.storage.conversations import stored_conversation
from gateway.storage.lookups import DecisionFilter, StoredDecision
from portfolio.days import day_at

Consult = Callable[[Conversation, ParsedMessage, Vocabulary], Awaitable[ParsedMessage]]
"""Adds what a model can read to the grammar's result."""

_WITH_REJECTIONS = ("rejected", "partial", "refused")


class ConversationService(Struct, frozen=True):
    """One caller's conversation, called `name`, on one account."""

    engine: Engine
    actor: Actor
    role: str
    name: str
    consult: Consult | None
    caller_left: Callable[[], bool]
    """Whether the caller has disconnected, and so will see no reply."""

    async def handle_message(self, text: str, shown_draft_id: str | None) -> MessageReply:
        engine, speaker = self.engine, (self.actor.account, self.actor.author)
        last_turn, body = await stored_conversation(engine.store.database, speaker, self.name)
        conversation = (msgspec.json.decode(body, type=Conversation) if body else Conversation()).at(engine.clock())
        vocabulary = self._vocabulary()
        parsed = await run_queued(
            len(text), lambda: with_strategy(conversation, parse_message(conversation, text, vocabulary), vocabulary)
        )
        if self.consult:
            parsed = await self.consult(conversation, parsed, vocabulary)
        parsed = await run_queued(len(text), partial(with_any_name, parsed, vocabulary))
        context = self._context(vocabulary, shown_draft_id)
        if parsed.understanding.intent == "cancel":
            account = engine.ledger.accounts[self.actor.account]
            context = replace(context, working=reports.working_orders(account, self.actor.bot))
        turn, found = await self._run_read_only(take_turn(conversation, parsed, context), context)
        if isinstance(turn.effect, ExecuteDraft) and (what := self._changed(turn.effect.draft)):
            said = f"Nothing was done. The {what} have changed since they were read back."
            turn = Turn(conversation, "confirm", (said,), shown=conversation.draft)
        turn, tested = await self._backtest_new_draft(turn, context)
        previewed = self._preview(turn.conversation.draft)
        previewed = replace(previewed, lines=(*tested, *previewed.lines))
        turn = replace(turn, conversation=turn.conversation.showing(previewed.figures, context.fresh_id))
        confirmed = turn.effect.draft if isinstance(turn.effect, ExecuteDraft) else None
        starts = confirmed.items[0].strategy if confirmed else None
        bars = await one_series(engine.store.database, starts.ticker, starts.timeframe) if starts else None
        # An option's own words hold account data, and a model reads the transcript.
        heard = (
            "(chose among the orders)" if parsed.answer and conversation.draft and conversation.draft.offered else text
        )

        def commit(tx: Transaction) -> Executed:
            tx.require_turn(speaker, self.name, last_turn)
            if confirmed and confirmed.is_of_strategy:
                done = execute_strategy(tx, confirmed, self.actor, bars)
            else:
                done = execute_draft(tx, confirmed, self.actor) if confirmed else Executed(found)
            kept = turn.conversation.after(heard, stored_reply(turn))
            kept = replace(kept, last_decision=done.decision.id) if done.decision else kept
            # Not even a yes that names no draft may confirm one whose read-back reached nobody.
            kept = kept.showing(None, context.fresh_id) if self.caller_left() else kept
            tx.keep_conversation(speaker, self.name, msgspec.json.encode(kept))
            return done

        key = (self.actor.account, confirmed.key) if confirmed else None
        is_urgent = bool(confirmed and (confirmed.pauses or (confirmed.cancels and not confirmed.orders)))
        done = await engine.run(commit, key=key, speaker=speaker, urgent=is_urgent)
        cancelled = await self._cancel_lines(confirmed, done.decision) if confirmed and done.decision else []
        return reply_to(self.name, self._account_in_words(), turn, [*done.lines, *cancelled], previewed, done.decision)

    def _account_in_words(self) -> str:
        is_paper = self.engine.ledger.accounts[self.actor.account].is_paper
        return f"the account {self.actor.account} ({'on paper' if is_paper else 'at its broker'})"

    def _context(self, vocabulary: Vocabulary, shown_draft_id: str | None) -> TurnContext:
        ledger, name = self.engine.ledger, self.actor.account
        return TurnContext(
            self.engine.clock(),
            self.role,
            vocabulary,
            secrets.token_hex(12),
            ledger.policy.question_ttl,
            partial(judge, ledger.policy, name),
            tuple(ledger.accounts[name].strategies.values()),
            shown_draft_id,
        )

    @property
    def _strategies(self) -> StrategyWorker:
        return StrategyWorker(self.engine, self.actor.account, self.caller_left)

    async def _backtest_new_draft(self, turn: Turn, context: TurnContext) -> tuple[Turn, list[str]]:
        """Not an improvement's: the whole period would flatter it, since most of those bars chose it."""
        draft = turn.conversation.draft
        if (
            draft
            and draft.id == context.fresh_id
            and draft.rule
            and turn.intent != "improve"
            and (it := draft.items[0].strategy)
        ):
            return await self._strategies.backtest(turn, it, draft.rule.period)
        return turn, []

    async def _cancel_lines(self, draft: Draft, decision: Decision) -> list[str]:
        """From the store, since the ledger forgets an order that has ended."""
        reached = {id for it in decision.verdicts for id in it.cancels}
        orders = [await self.engine.store.order(it.id) for it in draft.cancels]
        return [reports.cancel_line(it, it.order.id in reached) for it in orders if it]

    def _vocabulary(self) -> Vocabulary:
        ledger, now = self.engine.ledger, self.engine.clock()
        policy, today = ledger.policy, day_at(ledger.settings(self.actor.account).timezone, now).date
        tickers = frozenset(policy.instruments).union(ledger.quotes if policy.unlisted_step else ())
        books = ledger.accounts[self.actor.account].portfolio
        return Vocabulary(
            tickers,
            today,
            policy.aliases,
            frozenset(policy.groups),
            shorts=books.accounting.carries_shorts,
            perpetuals=books.accounting.is_isolated,
            held_short=frozenset(ticker for ticker, it in books.positions.items() if it.quantity < 0),
            currency=ledger.accounts[self.actor.account].currency,
            strategies=frozenset(it.strategy.name for it in ledger.accounts[self.actor.account].strategies.values()),
            has_subunits=bool(policy.trading_rules(self.actor.account).subunit_tickers),
            names=policy.names,
            now=now,
        )

    def _changed(self, draft: Draft) -> str | None:
        """Names the figures that differ from the read-back's. `execute_draft` checks again in the commit."""
        if draft.is_of_strategy:
            return "strategies" if self._preview(draft).figures != draft.figures else None
        if not (draft.figures and (draft.limits or draft.figures.exits)):
            return None
        figures = self._preview(draft).figures
        if figures is None or figures.limits != draft.figures.limits:
            return "limits"
        return "exits" if figures.exits != draft.figures.exits else None

    def _preview(self, draft: Draft | None) -> Preview:
        refusal = role_refusal(self.role, *(item.kind for item in draft.items)) if draft else None
        if draft is None or draft.open_gap or refusal:
            return Preview(obstacle=refusal)
        try:
            if draft.is_of_strategy:
                return preview_strategy(
                    Transaction(self.engine.ledger, self.engine.clock()), draft.items[0], self.actor
                )
            return preview_draft(self.engine.ledger, self.engine.clock(), draft, self.actor)
        except Problem as problem:
            return Preview(obstacle=f"{problem.detail}.")

    async def _run_read_only(self, turn: Turn, context: TurnContext) -> tuple[Turn, list[str]]:
        """Runs a replay, a backtest or a look-up, and returns the turn with the lines to show."""
        effect, conversation = turn.effect, turn.conversation
        if isinstance(effect, StrategyWork):
            return await self._strategies.run(turn, effect, context)
        if isinstance(effect, RunReplay):
            try:
                counts, details = await run_replay(self.engine, self.actor, effect)
            except (CannotReplay, Problem) as error:
                return turn, [f"The replay did not run: {error}."]
            # The counts alone are kept: the details hold quantities and equity.
            conversation = replace(conversation, last_replay=f"{turn.said[0]} {effect.period or ''} {counts}")
            return replace(turn, conversation=conversation), [counts, *details]
        if not isinstance(effect, LookUp):
            return turn, []
        if effect.topic == "rejection":
            return turn, reports.why_rejected(await self._last_rejection(conversation))
        if effect.topic == "draft":
            return turn, [] if conversation.draft else [f"There is no draft. {conversation.closed}".strip()]
        snapshot = AccountSnapshot(self.engine.ledger, self.actor.account, self.engine.clock(), bot=self.actor.bot)
        return turn, reports.about(effect.topic, snapshot)

    async def _last_rejection(self, conversation: Conversation) -> StoredDecision | None:
        """This conversation's last decision if it holds a rejection, or else the account's latest that does."""
        store, accounts = self.engine.store, (self.actor.account,)
        own = await store.decision(conversation.last_decision) if conversation.last_decision else None
        if own and own.decision.status != "admitted":
            return own
        found = [it for status in _WITH_REJECTIONS for it in await store.decisions(DecisionFilter(accounts, status), 1)]
        return max(found, key=lambda it: it.context.id, default=None)
