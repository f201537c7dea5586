"""The routes that show and change the policy."""

import re

from msgspec import Struct
from msgspec.structs import asdict

from contracts.problems import Problem
from gateway.api.access import OPERATORS, OVERSEERS, READERS
from gateway.api.routing import Call, Routes, paged
from gateway.config import Policy
from gateway.config.limits import Limits
from gateway.config.values import Flag, PageSize, Serial
from gateway.core.policy import Adopted
from gateway.storage.lookups import Revision

routes = Routes()


class ChangeQuery(Struct, frozen=True):
    force: Flag = False


class ReloadQuery(ChangeQuery, frozen=True):
    file_only: Flag = False


class RevisionQuery(Struct, frozen=True):
    before: Serial | None = None
    limit: PageSize = 100


class RevisionPage(Struct, frozen=True):
    revisions: list[Revision]
    next: str | None
    """Give it as `before` for the page after this one."""


class RevisionRecord(Revision, frozen=True):
    policy: Policy


@routes("GET", "/v1/policy", OVERSEERS)
async def get_policy(call: Call) -> Policy:
    """The policy in force, in the form that PUT takes."""
    return call.engine.ledger.policy


@routes("PUT", "/v1/policy", OPERATORS)
async def put_policy(call: Call, query: ChangeQuery, body: Policy) -> Adopted:
    """Replace the whole policy. One that leaves positions, stops, orders or a halt unprotected needs `force`."""
    return await call.settings.set_policy(body, call.caller.author, force=query.force)


@routes("POST", "/v1/policy/reload", OPERATORS)
async def reload_policy(call: Call, query: ReloadQuery) -> Adopted:
    """Read the configuration file again, tokens included. `file_only` drops the changes that were made over HTTP."""
    return await call.settings.reload(call.caller.author, force=query.force, file_only=query.file_only)


@routes("GET", "/v1/accounts/{account}/limits", READERS)
async def get_limits(call: Call) -> Limits:
    """An account's own limits, in the form that PUT takes. The shared ones apply too; headroom shows both."""
    return call.engine.ledger.settings(call.account).limits


@routes("PUT", "/v1/accounts/{account}/limits", OPERATORS)
async def put_limits(call: Call, body: Limits) -> Adopted:
    """Replace an account's own limits, and leave the rest of the policy as it is."""
    return await call.settings.set_limits(call.account, body, call.caller.author)


@routes("GET", "/v1/policy/revisions", OVERSEERS)
async def list_revisions(call: Call, query: RevisionQuery) -> RevisionPage:
    """Who changed the policy and when, the newest first."""
    found = await call.engine.store.revisions(query.before, query.limit + 1)
    return RevisionPage(*paged(found, query.limit, lambda it: it.revision))


@routes("GET", "/v1/policy/revisions/{id}", OVERSEERS)
async def get_revision(call: Call) -> RevisionRecord:
    """One revision, with its whole policy."""
    store, number = call.engine.store, int(call.id) if re.fullmatch("[0-9]{1,18}", call.id) else 0
    if (policy := await store.policy(number)) is None:
        raise Problem("not_found", "there is no such revision")
    (revision,) = await store.revisions(number + 1, 1)
    return RevisionRecord(**asdict(revision), policy=policy)
