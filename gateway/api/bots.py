"""Which bots there are, and whether a halt's name is one of theirs."""

import asyncio
import re
from datetime import datetime
from difflib import get_close_matches

from msgspec import Struct

from contracts.controls import State, Target
from contracts.problems import Problem
from gateway.api.routing import Call
from gateway.api.targets import bots_in, token_bots, visible_targets
from gateway.config.values import NAME
from gateway.storage import StoreError
from gateway.storage.bots import has_decided, last_decisions

# A slow or failed store must not hold up a halt.
_LOOKUP_SECONDS = 0.5


class Bot(Struct, frozen=True):
    name: str
    last_decision: datetime | None


async def known_bots(call: Call) -> list[Bot]:
    """Those that can be halted and that the caller may see, by name."""
    tokens, names = call.settings.config.tokens, bots_in(call.engine.ledger)
    decided = await last_decisions(call.engine.store.database)
    names.update(name for name, token in tokens.items() if token.role == "bot")
    names.update(decided.keys() & token_bots(tokens) if tokens else decided)
    visible = visible_targets(call.caller, tokens)
    return [Bot(it, decided.get(it)) for it in sorted(names) if visible is None or Target("bot", it).key in visible]


async def doubt_about(call: Call, name: str, state: State, *, force: bool) -> str | None:
    """A warning for a name that no bot has used, since without tokens any name may be a bot that is yet to start.

    Raises:
        Problem: It differs from a known bot's only in case.
    """
    ledger, database = call.engine.ledger, call.engine.store.database
    known = bots_in(ledger)
    if state == "active":
        known.update(it.target.name for it in ledger.controls.values() if it.target.scope == "bot")
    # `find_target` refuses what no token or no bot could be called.
    if call.settings.config.tokens or name in known or not re.fullmatch(NAME, name):
        return None
    try:
        async with asyncio.timeout(_LOOKUP_SECONDS):
            if await has_decided(database, name):
                return None
            known.update(await last_decisions(database))
    except (StoreError, TimeoutError):
        return f"the store did not say whether any bot is called {name}; check its spelling"
    if not force and (twins := sorted(it for it in known if it.lower() == name.lower())):
        fix = f"write {' or '.join(twins)}, or force it if {name} is another bot"
        raise Problem("not_found", f"no bot called {name} has made a decision, and a name's case counts; {fix}")
    close = get_close_matches(name, known, n=1)
    fix = f"did you mean {close[0]}?" if close else "check its spelling"
    return f"no bot called {name} has made a decision yet; {fix}"
