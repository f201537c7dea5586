"""The edge of a conversation: loads it, has the message read, runs the turn's effect, and commits both together."""

import secrets
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from contracts.problems import Problem
from gateway.assistant import reports
from gateway.assistant.effects import Actor, Done, Rehearsal, carry_out, rehearse
from gateway.assistant.grammar import Vocabulary
from gateway.assistant.interpretation import Heard, hear
from gateway.assistant.replay import run_replay
from gateway.assistant.reply import MessageReply, reply_to, spoken
from gateway.assistant.state import Conversation, Plan
from gateway.assistant.state_machine import forbidden_to, take_turn
from gateway.assistant.turn import CarryOut, LookUp, RunReplay, Scene, Turn
from gateway.core.transaction import Transaction
from gateway.history.replay_report import CannotReplay
from gateway.risk import AccountSnapshot
from gateway.runtime.engine import Engine
from gateway.runtime.workers import in_turn
from gateway.storage.conversations import stored_conversation
from gateway.storage.lookups import DecisionFilter, StoredDecision
from portfolio.days import day_at

Consult = Callable[[Conversation, Heard, Vocabulary], Awaitable[Heard]]
"""Adds what a model can read to what the deterministic readers heard."""

_WITH_REJECTIONS = ("rejected", "partial", "refused")


class Host(Struct, frozen=True):
    """One speaker's way to one conversation."""

    engine: Engine
    actor: Actor
    role: str
    name: str
    consult: Consult | None
    has_left: Callable[[], bool]
    """Whether the speaker has hung up, and so will see no reply."""

    async def say(self, text: str, pinned: str | None) -> MessageReply:
        engine, speaker = self.engine, (self.actor.account, self.actor.author)
        last_turn, body = await stored_conversation(engine.store.database, speaker, self.name)
        conversation = (msgspec.json.decode(body, type=Conversation) if body else Conversation()).at(engine.clock())
        vocabulary = self._vocabulary()
        heard = await in_turn(len(text), partial(hear, conversation, text, vocabulary))
        if self.consult:
            heard = await self.consult(conversation, heard, vocabulary)
        ttl = engine.ledger.policy.question_ttl
        scene = Scene(engine.clock(), self.role, vocabulary, secrets.token_hex(12), ttl, pinned)
        turn, found = await self._look(take_turn(conversation, heard, scene))
        if isinstance(turn.effect, CarryOut) and self._limits_have_moved(turn.effect.plan):
            said = "Nothing was done. The limits have changed since they were read back."
            turn = Turn(conversation, "confirm", (said,), shown=conversation.plan)
        rehearsal = self._rehearse(turn.conversation.plan)
        turn = replace(turn, conversation=turn.conversation.showing(rehearsal.figures, scene.fresh_id))
        confirmed = turn.effect.plan if isinstance(turn.effect, CarryOut) else None

        def commit(tx: Transaction) -> Done:
            tx.require_turn(speaker, self.name, last_turn)
            done = carry_out(tx, confirmed, self.actor) if confirmed else Done(found)
            kept = turn.conversation.after(text, spoken(turn))
            kept = replace(kept, last_decision=done.decision.id) if done.decision else kept
            # Not even a yes that names no draft may confirm one whose read-back reached nobody.
            kept = kept.showing(None, scene.fresh_id) if self.has_left() else kept
            tx.keep_conversation(speaker, self.name, msgspec.json.encode(kept))
            return done

        key = (self.actor.account, confirmed.key) if confirmed else None
        done = await engine.run(commit, key=key, speaker=speaker, urgent=bool(confirmed and confirmed.pauses))
        return reply_to(self.name, turn, done.lines, rehearsal, done.decision)

    def _vocabulary(self) -> Vocabulary:
        ledger = self.engine.ledger
        policy, today = ledger.policy, day_at(ledger.settings(self.actor.account).timezone, self.engine.clock()).date
        tickers = frozenset(policy.instruments).union(ledger.quotes if policy.unlisted_step else ())
        return Vocabulary(tickers, today, policy.aliases, frozenset(policy.groups))

    def _limits_have_moved(self, plan: Plan) -> bool:
        """So that the speaker gets a fresh read-back. `carry_out` has the last word, inside the commit."""
        if not (plan.limits and plan.figures):
            return False
        figures = self._rehearse(plan).figures
        return figures is None or figures.limits != plan.figures.limits

    def _rehearse(self, plan: Plan | None) -> Rehearsal:
        refusal = forbidden_to(self.role, *(item.kind for item in plan.items)) if plan else None
        if plan is None or plan.open_gap or refusal:
            return Rehearsal(obstacle=refusal)
        try:
            return rehearse(self.engine.ledger, self.engine.clock(), plan, self.actor)
        except Problem as problem:
            return Rehearsal(obstacle=f"{problem.detail}.")

    async def _look(self, turn: Turn) -> tuple[Turn, list[str]]:
        """Runs an effect that only reads."""
        effect, conversation = turn.effect, turn.conversation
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
            return turn, [] if conversation.plan else [f"There is no draft. {conversation.closed}".strip()]
        snapshot = AccountSnapshot(self.engine.ledger, self.actor.account, self.engine.clock(), bot=self.actor.bot)
        return turn, reports.about(effect.topic, snapshot)

    async def _last_rejection(self, conversation: Conversation) -> StoredDecision | None:
        """This conversation's last decision if it had one, and otherwise the account's latest."""
        store, accounts = self.engine.store, (self.actor.account,)
        own = await store.decision(conversation.last_decision) if conversation.last_decision else None
        if own and own.decision.status != "admitted":
            return own
        found = [it for status in _WITH_REJECTIONS for it in await store.decisions(DecisionFilter(accounts, status), 1)]
        return max(found, key=lambda it: it.context.id, default=None)
