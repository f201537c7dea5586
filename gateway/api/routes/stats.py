"""The routes that show figures over time."""

from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from contracts.problems import Problem
from gateway.api.access import READERS
from gateway.api.routing import Call, Routes
from gateway.config.values import Label, Moment, Name
from gateway.monitoring.equity_curves import curve
from gateway.monitoring.labels import CHECK_ACCOUNT
from gateway.monitoring.stats_report import Report, report
from gateway.storage.counts import SeriesFilter
from gateway.storage.equity import Point

routes = Routes()

_DEFAULT_RANGE = timedelta(hours=1)


class RangeQuery(Struct, frozen=True):
    since: Moment | None = None
    until: Moment | None = None

    def bounds(self, now: datetime) -> tuple[datetime, datetime]:
        until = self.until or now
        since = self.since or until - _DEFAULT_RANGE
        if since >= until:
            raise Problem("invalid_request", "since must be earlier than until, which is the present unless given")
        return since, until


class StatsQuery(RangeQuery, frozen=True):
    account: Label | None = None
    bot: Label | None = None
    model: Label | None = None
    prompt: Label | None = None
    code: Name | None = None


class Curve(Struct, frozen=True):
    points: list[Point]


@routes("GET", "/v1/stats", READERS)
async def get_stats(call: Call, query: StatsQuery) -> Report:
    """Verdicts over time, their reasons, and whose they were. Checks count under the account `_check`."""
    now = call.engine.clock()
    return await report(call.engine.store.database, _in_scope(call, query), *query.bounds(now), now)


@routes("GET", "/v1/accounts/{account}/equity", READERS)
async def get_equity(call: Call, query: RangeQuery) -> Curve:
    """Equity over time, the oldest first. There is no point for a time when a position had no quote."""
    engine, now = call.engine, call.engine.clock()
    return Curve(await curve(engine.store.database, engine.ledger, call.account, *query.bounds(now), now))


def _in_scope(call: Call, query: StatsQuery) -> SeriesFilter:
    wanted = SeriesFilter(bot=query.bot, model=query.model, prompt=query.prompt, code=query.code)
    if query.account == CHECK_ACCOUNT:
        return replace(wanted, accounts=(CHECK_ACCOUNT,), bot=call.checks_of(query.bot))
    own_checks = (CHECK_ACCOUNT, call.caller.author) if call.caller.role == "bot" and not query.account else None
    return replace(wanted, accounts=call.accounts(query.account), also=own_checks)
