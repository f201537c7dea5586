"""Picks which rejected checks to store, within quotas for each code, each bot and each write."""

from datetime import datetime
from secrets import token_hex

from msgspec.structs import replace

from contracts.actions import ContractRules
from contracts.decisions import Decision
from gateway.core.records import Context, Labels
from gateway.monitoring.labels import CHECK_ACCOUNT
from gateway.storage.checks import Sample
from gateway.storage.database import micros
from gateway.storage.outcomes import parts_of

# Shares of one write. A text takes one, and one more for each `_SHARE_BYTES`. The text that fills a quota may pass it.
_SHARE_BYTES = 16 * 1024
_FOR_A_CODE = 2
_FOR_A_BOT = 20
_FOR_ALL = 200


class Sampler:
    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self._by_code: dict[tuple[str | None, str], int] = {}
        self._by_bot: dict[str | None, int] = {}
        self._used = 0

    def offer(
        self,
        labels: Labels,
        decision: Decision,
        outcome: str,
        response: bytes,
        now: datetime,
        revision: int,
        rules: ContractRules | None = None,
    ) -> None:
        bot = labels.bot
        if self._used >= _FOR_ALL or self._by_bot.get(bot, 0) >= _FOR_A_BOT:
            return
        for kind, code, _ in parts_of(outcome):
            if kind != "admitted" and self._by_code.get((bot, code), 0) < _FOR_A_CODE:
                # The time comes first, so that ids sort by it.
                context = Context(f"{micros(now):014x}{token_hex(5)}", now, CHECK_ACCOUNT, revision, labels, {})
                if rules:
                    context = replace(context, dialect=rules.dialect_name, supports=tuple(sorted(rules.supports)))
                codes = [code for _, code, _ in parts_of(outcome) if code]
                self._keep(Sample(context, replace(decision, id=context.id), response, codes, code))
                return

    def _keep(self, sample: Sample) -> None:
        bot, shares = sample.context.labels.bot, 1 + len(sample.response) // _SHARE_BYTES
        self.samples.append(sample)
        self._by_code[bot, sample.kept_for] = self._by_code.get((bot, sample.kept_for), 0) + shares
        # No one text uses up a bot's quota, or its other codes would never be seen.
        self._by_bot[bot] = self._by_bot.get(bot, 0) + min(shares, _FOR_A_BOT // 2)
        self._used += shares
