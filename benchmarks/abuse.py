"""Times a real server under junk, overload and a flood of names: `python -m benchmarks.abuse`."""

import asyncio
import re
import sys
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any, NamedTuple

import click
from aiohttp import ClientSession, TCPConnector

from benchmarks.processes import Served
from gateway.api import server
from gateway.api.routes import ROUTES
from gateway.monitoring.caller_metrics import MOST_CALLERS
from tests.api.abuse.abusers import BODIES, ORDER, VERDICT_ROUTES, code_of
from tests.harness import CONFIG, DECISIONS, Gateway, batch, buy

_TARGET_MS = 1000
_ABUSERS = 8
_OVERLOADERS = 400
_NAMES = 100_000
_NAMERS = 16
# Four statuses for each caller within the cap, and for the overflow of `paper` and of `_check`.
_MOST_CALLER_SERIES = 4 * (MOST_CALLERS + 2)
_CONFIG = CONFIG + '\n[accounts.calm]\ncash = "100000000"\n'
_JSON_ROUTES = [(it.method, re.sub("{.*?}", "paper", it.path)) for it in ROUTES if it.body not in (None, bytes)]
_ALL_ROUTES = [*(("POST", path) for path in VERDICT_ROUTES), *_JSON_ROUTES]
_Table = tuple[list[str], list[list[object]], bool]
"""The headings, the rows, and whether every target was met."""


class _Reply(NamedTuple):
    status: int
    code: str | None
    ms: float
    body: Any
    says_when: bool


async def _send(http: ClientSession, method: str, path: str, body: bytes, headers: Any = None) -> _Reply:
    began = perf_counter()
    async with http.request(method, path, data=body, headers=headers) as response:
        reply, ms = await response.json(), (perf_counter() - began) * 1000
        return _Reply(response.status, code_of(reply), ms, reply, "Retry-After" in response.headers)


async def _bystander(http: ClientSession, seconds: float) -> tuple[list[_Reply], list[_Reply]]:
    """Send ordinary decisions and halts in turn. Each halt opens a new connection, as an operator's would."""
    decisions, halts, until = [], [], perf_counter() + seconds
    while perf_counter() < until:
        decisions.append(await _send(http, "POST", "/v1/accounts/calm/decisions", ORDER))
        async with ClientSession(http._base_url) as fresh:
            for state in (b"halted", b"active"):
                body = b'{"state": "%s", "reason": "benchmark"}' % state
                halts.append(await _send(fresh, "PUT", "/v1/accounts/calm/state", body))
        await asyncio.sleep(0.02)
    return decisions, halts


@asynccontextmanager
async def _flooding(
    http: ClientSession, clients: int, requests: Iterable[tuple[Any, ...]], pause: float = 0
) -> AsyncIterator[list[_Reply]]:
    """Each client sends its next request as soon as it has an answer, or `pause` after a 503."""
    replies: list[_Reply] = []
    turns, is_over = cycle(requests), False

    async def keep_sending() -> None:
        while not is_over:
            reply = await _send(http, *next(turns))
            replies.append(reply._replace(body=reply.body.get("id")))
            await asyncio.sleep(pause if reply.status == 503 else 0)

    async with asyncio.TaskGroup() as group:
        for _ in range(clients):
            group.create_task(keep_sending())
        yield replies
        is_over = True


def _slowest(replies: Iterable[_Reply]) -> int:
    return round(max(it.ms for it in replies))


def _answers(replies: Iterable[_Reply]) -> str:
    return ", ".join(sorted({f"{it.status} `{it.code}`" for it in replies}))


def _got_through(replies: list[_Reply]) -> bool:
    return _slowest(replies) < _TARGET_MS and all(it.status == 200 for it in replies)


async def _junk(http: ClientSession, _served: Served, seconds: float) -> _Table:
    rows: list[list[object]] = []
    met = True
    for name, (body, headers) in BODIES.items():
        requests = [(method, path, body, headers) for method, path in _ALL_ROUTES]
        alone = [await _send(http, *it) for it in requests]
        verdicts, others = alone[: len(VERDICT_ROUTES)], alone[len(VERDICT_ROUTES) :]
        async with _flooding(http, _ABUSERS, [*requests[: len(VERDICT_ROUTES)], ("PUT", "/v1/quotes", body, headers)]):
            decisions, halts = await _bystander(http, seconds)
        rows.append([f"`{name}`", _answers(verdicts), _answers(others), *map(_slowest, (alone, decisions, halts))])
        is_clear = all(it.status < 500 and it.code not in (None, "admitted") for it in alone)
        met &= is_clear and _slowest(alone) < _TARGET_MS and _got_through(decisions + halts)
    beside = f"beside {_ABUSERS} senders, ms"
    headings = ["Body", "Check, decision, dry run", f"{len(_JSON_ROUTES)} other routes", "Slowest alone, ms"]
    return [*headings, f"Slowest decision {beside}", f"Slowest halt {beside}"], rows, met


async def _overload(http: ClientSession, served: Served, seconds: float) -> _Table:
    loads = {
        "1 MiB of `{`": BODIES["1 MiB of {"][0],
        "16 KiB of small objects": BODIES["16 KiB of small objects"][0],
        "200 orders": batch(*(buy("SPY", notional=f"1.{n:03}") for n in range(200))),
    }
    rows: list[list[object]] = []
    met = True
    for name, body in loads.items():
        before = served.total("ordergate_decisions_total", 'account="paper"')
        async with _flooding(http, _OVERLOADERS, [("POST", DECISIONS, body)], pause=1) as replies:
            _, halts = await _bystander(http, 3 * seconds)
        refused = [it for it in replies if it.status == 503]
        answered = [it for it in replies if it.status in (200, 422)]
        committed = served.total("ordergate_decisions_total", 'account="paper"') - before
        memory = round(served.peak_megabytes())
        rows.append([name, len(replies), len(answered), round(committed), len(refused), _slowest(halts), memory])
        is_orderly = all(it.says_when and it.code == "overloaded" for it in refused)
        met &= is_orderly and 0 < len(refused) == len(replies) - len(answered) and committed == len(answered)
        met &= _got_through(halts)
    counts = ["Requests", "Decided", "Committed", "503 with Retry-After"]
    return [f"{_OVERLOADERS} clients send", *counts, "Slowest halt, ms", "Peak memory so far, MB"], rows, met


async def _names(http: ClientSession, served: Served, _seconds: float) -> _Table:
    numbers, statuses = count(), Counter[int]()

    async def keep_naming(until: int) -> None:
        while statuses.total() + _NAMERS <= until:
            number = next(numbers)
            path = f"{VERDICT_ROUTES[number % 2]}?model=m{number}&bot=b{number % 20}"
            reply = await _send(http, "POST", path, batch(buy(f"T{number}", pct=1)))
            statuses[reply.status] += 1

    rows: list[list[object]] = []
    sizes = []
    for until in (_NAMES // 10, _NAMES):
        await asyncio.gather(*(keep_naming(until + _NAMERS - 1) for _ in range(_NAMERS)))
        for _ in range(2):  # The first scrape adds the series of its own route.
            async with http.get("/metrics") as response:
                series = [line for line in (await response.text()).splitlines() if not line.startswith("#")]
        callers = sum(line.startswith("ordergate_caller_verdicts_total") for line in series)
        sizes.append((len(series), callers))
        rows.append([statuses.total(), len(series), callers, _MOST_CALLER_SERIES, round(served.peak_megabytes())])
    met = sizes[0] == sizes[1] and callers <= _MOST_CALLER_SERIES and set(statuses) == {200}
    return ["Distinct tickers and model names", "Series", "By caller", "Their cap", "Peak memory, MB"], rows, met


_PARTS = {"junk": _junk, "overload": _overload, "names": _names}


async def _measure(part: str, served: Served, seconds: float) -> _Table:
    async with ClientSession(served.url, connector=TCPConnector(limit=0)) as http:
        return await _PARTS[part](http, served, seconds)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(_PARTS)))
@click.option(
    "--seconds", default=2.0, show_default=True, help="For each flood of junk. An overload lasts 3 times that."
)
def main(parts: tuple[str, ...], seconds: float) -> None:
    """Run the named parts, or all, each on a new server. Exits 1 on a miss."""
    missed = []
    for part in parts or _PARTS:
        with TemporaryDirectory() as folder, Gateway(Path(folder), _CONFIG) as gateway:
            headings, rows, met = server.run(_measure(part, Served(gateway.url, gateway.process.pid, 0), seconds))
        for row in (headings, ["---"] * len(headings), *rows):
            click.echo(f"| {' | '.join(map(str, row))} |")
        click.echo()
        missed += [] if met else [part]
    click.echo(f"Missed: {', '.join(missed)}." if missed else "Every target was met.")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
