"""Replays a journal: rebuilds the ledger entry by entry, and judges each decision again."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from contracts.decisions import Decision
from contracts.market import Quote
from gateway.config import Policy
from gateway.core.corporate_events import ActionRecorded
from gateway.core.events import OrderReported, PolicyChanged
from gateway.core.journal import Entry
from gateway.core.ledger import Ledger
from gateway.core.margin_events import Liquidated
from gateway.core.records import RULES, Record
from gateway.core.transaction import Transaction
from gateway.history.replay_decision import decide_again
from gateway.history.replay_prices import Prices, implied_quote, recorded_totals
from gateway.history.replay_report import CannotReplay, Change, Equities, Summary, changes
from gateway.history.whatif import WhatIf
from gateway.risk.market import Market


class Replay:
    """Give `step` every entry from the first, then ask for the `summary`.

    Without a `policy`, each decision runs under its own, on the real books. `vet` is shown each stored policy before
    any of its custom rules is imported, and raises `CannotReplay` to stop there.
    """

    def __init__(
        self,
        policy: Policy | None = None,
        *,
        account: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        vet: Callable[[Policy], object] = lambda _: None,
    ) -> None:
        if since and until and since >= until:
            raise CannotReplay("since must be earlier than until")
        if policy is not None and account is not None and account not in policy.accounts:
            raise CannotReplay(f"the other policy has no account {account}; add it under [accounts]")
        self._until = until
        self.is_over = False
        """Whether it has reached `until`."""
        self._policy, self._account, self._since, self._vet = policy, account, since, vet
        self._real, self._prices = Ledger(), Prices()
        self._what_if: WhatIf | None = None
        self._has_begun = since is None
        self._vetted_revision = self._decisions = self._verdicts = self._changed = self._rule_changes = self._older = 0
        self._left_out: Counter[str] = Counter()
        self._archived: Counter[str] = Counter()

    def step(self, entry: Entry, record: Record | None, archived_in: str | None = None) -> list[Change]:
        self.is_over |= self._until is not None and entry.time >= self._until
        if self.is_over:
            return []
        self._has_begun |= self._since is not None and entry.time >= self._since
        if self._what_if:
            self._what_if.begin(entry.time)
        elif self._has_begun and self._policy is not None:
            self._what_if = WhatIf(self._real, self._policy, self._prices, entry.time)
        if record is None:
            self._follow(entry)
            return []
        found = self._judge(record) if self._has_begun and self._can_judge(record, archived_in) else []
        self._prices.update(record.context.quotes)
        if not self._what_if:
            self._prices.take_totals(self._real, record.context)
        for event in entry.events:
            event.apply(self._real, entry.time)
        if self._what_if:
            self._what_if.placed(record)
        return found

    def summary(self, latest: dict[str, Quote]) -> Summary:
        """The totals. `latest` holds the store's current quotes; those from before `until` value both ledgers."""
        until = self._until
        too_late = {key for key, it in latest.items() if until and it.time and it.time >= until}
        self._prices.update({key: it for key, it in latest.items() if key not in too_late})
        totals = {name: it for name, it in self._prices.totals.items() if not too_late.isdisjoint(it[1])}
        real, other = self._real, self._what_if.ledger if self._what_if else self._real
        policy = real.policy if self._policy is None else self._policy
        accounts = []
        for name, account in real.accounts.items():
            if name in policy.accounts and self._account in (None, name):
                market = Market(replace(other, policy=policy, quotes=self._prices.known, recorded=totals), name)
                after = market.equity(other.accounts[name].portfolio)
                accounts.append(Equities(name, market.equity(account.portfolio), after))
        counts = self._decisions, self._verdicts, self._changed
        left_out = self._left_out.total() + self._archived.total()
        return Summary(*counts, accounts, self._notes(), self._rule_changes, left_out)

    def _can_judge(self, record: Record, archived_in: str | None) -> bool:
        """Whether the decision's response is available. If not, a what-if raises: its ledger cannot skip one."""
        context = record.context
        if archived_in is None or context.exit_id:
            return True
        if self._what_if:
            fix = "bring it back with `ordergate unarchive`, or replay a later period"
            raise CannotReplay(f"the response of {context.time:%Y-%m-%d %H:%M:%S}Z is archived in {archived_in}; {fix}")
        if self._account in (None, context.account):
            self._archived[archived_in] += 1
        return False

    def _judge(self, record: Record) -> list[Change]:
        name = record.context.account
        # Accounts share limits and bots, so a what-if runs them all, whichever one it reports on.
        again = self._what_if.decide(record) if self._what_if else None
        # A stop order is no verdict that a policy changes. It follows its exit, whose entry is compared.
        if self._account not in (None, name) or (self._what_if and record.context.stop_order):
            return []
        if self._policy is None:
            again = self._under_its_own_policy(record)
        elif name not in self._policy.accounts:
            self._left_out[name] += 1
            return []
        found = changes(record, again, in_full=self._policy is None)
        self._decisions += 1
        self._verdicts += max(len(record.decision.verdicts), len(again.verdicts) if again else 0, len(found))
        self._rule_changes += (by_rule := sum(it.rule_changed for it in found))
        self._changed += len(found) - by_rule
        self._older += bool(found) and record.context.rules != RULES
        return found

    def _under_its_own_policy(self, record: Record) -> Decision | None:
        if self._vetted_revision != self._real.revision:
            self._vet(self._real.policy)
            self._vetted_revision = self._real.revision
        tx = Transaction(self._real, record.context.time)
        tx.ledger.quotes, tx.ledger.recorded = record.context.quotes, recorded_totals(self._real, record.context)
        return decide_again(tx, record)

    def _follow(self, entry: Entry) -> None:
        real, what_if = self._real, self._what_if
        for event in entry.events:
            if isinstance(event, Liquidated):
                self._prices.update({event.ticker: Quote(event.price, event.price)})
            elif isinstance(event, ActionRecorded):
                self._prices.take_action(event.record)
            if what_if:
                what_if.follow(event, entry)
            tracked = event.apply(real, entry.time)
            if isinstance(event, PolicyChanged):
                self._prices.set_fixed(real.fixed_quotes)
            elif isinstance(event, Liquidated) and what_if:
                what_if.liquidated(event)
            elif isinstance(event, OrderReported) and tracked and tracked.fills:
                if tracked.fills[-1].time != entry.time or not tracked.fills[-1].quantity:
                    continue
                if tracked.order.id in real.accounts[tracked.account].split_orders:
                    continue  # Its price may be for old shares.
                quote = implied_quote(tracked, real.policy.accounts.get(tracked.account))
                if what_if:
                    what_if.filled(tracked, quote)
                self._prices.update({tracked.order.ticker: quote})

    def _notes(self) -> list[str]:
        notes = [f"{name}: not replayed, since the other policy has no such account" for name in sorted(self._left_out)]
        notes += [f"{count} decisions not replayed: archived in {file}" for file, count in self._archived.items()]
        if self._rule_changes:
            why = "a rule changed since the release that judged them; the store is sound"
            notes.append(f"{self._rule_changes} verdicts would come out differently today: {why}")
        if not self._what_if:
            return notes
        if self._older:
            notes.append(f"{self._older} changed decisions are of another release, so a rule may be the cause")
        return notes + [
            f"{name}: {what}: {count}"
            for what, counts in self._what_if.caveats().items()
            for name, count in counts.items()
            if count and self._account in (None, name)
        ]
