"""Times the console's pages on a large store, while orders flow: `python -m benchmarks.console /tmp/million.db`."""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from time import perf_counter
from typing import Any

import click
from aiohttp import ClientSession
from msgspec.structs import asdict

from benchmarks import processes
from benchmarks.batch import ACCOUNTS
from benchmarks.fill import RARE, submissions
from gateway.api import server
from gateway.core.decide import Submission
from gateway.runtime.engine import utc_now

_Query = dict[str, str]
_Load = Callable[[], Awaitable[object]]

_TARGET_MS = 300
_QUIET_SECONDS = 15
_RANGES = {"15m": 15, "1h": 60, "6h": 360, "24h": 1440, "7d": 10_080, "30d": 43_200}
_SOURCES: list[_Query] = [
    {"account": "desk07"},
    {"bot": "bot3"},
    {"model": "small"},
    {"model": str(RARE.model)},
    {"bot": "bot3", "model": "small", "prompt": "v2"},
    # Each is common, and they never meet.
    {"bot": "bot3", "prompt": "v1"},
]
_OUTCOMES: list[_Query] = [
    {"status": "refused"},
    {"code": "pct_out_of_range"},
    {"code": "unknown_field"},
    {"shadow": "price_collar_pct"},
    {"status": "admitted", "bot": str(RARE.bot)},
    {"status": "admitted", "code": "pct_out_of_range"},
    {"status": "admitted", "model": "small", "account": "desk07", "bot": "bot3"},
    {"code": "pct_out_of_range", "prompt": str(RARE.prompt)},
    {"code": "pct_out_of_range", "shadow": "min_hold"},
]


class Console:
    """Makes each page's requests as the console does with nothing cached: the shell's first, and then its own."""

    def __init__(self, session: ClientSession) -> None:
        self._session = session

    async def get(self, path: str, query: _Query | None = None) -> Any:
        async with self._session.get(f"/v1/{path}", params=query, raise_for_status=True) as response:
            return await response.json()

    async def shell(self) -> Any:
        await self.get("whoami")
        return (await asyncio.gather(self.get("accounts"), self.get("state")))[0]["accounts"]

    async def overview(self, period: _Query, filters: _Query) -> None:
        await self.shell()
        if worst := [it for it in (await self.get("stats", period | filters))["by"]["bot"] if it["name"]]:
            await self.get("stats", period | filters | {"bot": worst[0]["name"]})
        if filters:
            await self.get("stats", period)

    async def decisions(self, period: _Query, filters: _Query) -> None:
        await self.shell()
        for_checks = {name: it for name, it in filters.items() if name in ("bot", "model", "prompt", "code")}
        lists = self.get("decisions", period | filters), self.get("checks", period | for_checks)
        await asyncio.gather(*lists, self.get("stats", period))

    async def checks(self, period: _Query, filters: _Query) -> None:
        await self.shell()
        await asyncio.gather(self.get("checks", period | filters), self.get("stats", period | {"account": "_check"}))

    async def portfolio(self, period: _Query) -> None:
        await self.shell()
        parts = {"portfolio": {}, "equity": period, "orders": {"working": "true"}, "headroom": {}}
        await asyncio.gather(*(self.get(f"accounts/{ACCOUNTS[7]}/{part}", query) for part, query in parts.items()))

    async def control(self, period: _Query) -> None:
        questions = [self.get(f"accounts/{it['name']}/questions") for it in await self.shell() if it["open_questions"]]
        await asyncio.gather(self.get("state/history"), self.get("stats", period), *questions)

    async def record(self, path: str) -> None:
        await self.shell()
        await self.get(path)


async def _loads(console: Console) -> AsyncIterator[tuple[str, str, _Load]]:
    """Each page, what it is asked for, and the way to load it."""
    for name, minutes in _RANGES.items():
        period = {"since": _ago(minutes=minutes)}
        for filters in ({}, *_SOURCES):
            yield "Overview", f"{name} {filters}", partial(console.overview, period, filters)
        for filters in ({}, *_SOURCES, *_OUTCOMES):
            yield "Decisions", f"{name} {filters}", partial(console.decisions, period, filters)
        for filters in ({}, {"code": "pct_out_of_range", "bot": "bot3"}):
            yield "Checks", f"{name} {filters}", partial(console.checks, period, filters)
        yield "Portfolio", name, partial(console.portfolio, period)
    yield "Control", "1h", partial(console.control, {"since": _ago(hours=1)})
    for days in (1, 15, 28):
        old = (await console.get("decisions", {"until": _ago(days=days)}))["decisions"][0]["id"]
        month, spike = {"since": _ago(days=30)}, {"since": _ago(days=days, hours=4), "until": _ago(days=days)}
        yield "One decision", f"{days}d old", partial(console.record, f"decisions/{old}")
        yield "Overview", f"4h, {days}d ago", partial(console.overview, spike, {})
        for filters in ({}, *_SOURCES, *_OUTCOMES):
            deep = partial(console.decisions, month, filters | {"before": old})
            yield "Decisions, deep pages", f"{days}d back {filters}", deep
            yield "Decisions", f"4h, {days}d ago {filters}", partial(console.decisions, spike, filters)
    check = (await console.get("checks"))["checks"][0]["id"]
    yield "One check", "newest", partial(console.record, f"checks/{check}")


def _ago(**length: int) -> str:
    return (utc_now() - timedelta(**length)).isoformat()


@asynccontextmanager
async def _trading(session: ClientSession, rate: int) -> AsyncIterator[list[float]]:
    """Submits on a fixed schedule. Each latency runs from when its request was due, so a stall counts in full."""
    latencies: list[float] = []
    stopping = asyncio.Event()

    async def submit(submission: Submission, due: float) -> None:
        path = f"/v1/accounts/{submission.account}/decisions"
        async with session.post(path, params=asdict(submission.labels), data=submission.response) as response:
            await response.read()
        if response.status not in (200, 422):
            raise click.ClickException(f"a submission was answered with {response.status}")
        latencies.append((perf_counter() - due) * 1000)

    async def keep_submitting() -> None:
        began = perf_counter()
        for number, submission in enumerate(submissions(seed=3)):
            if stopping.is_set():
                return
            due = began + number / rate
            await asyncio.sleep(due - perf_counter())
            tasks.create_task(submit(submission, min(due, perf_counter())))

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(keep_submitting())
        yield latencies
        stopping.set()


async def _measure(url: str, rate: int, repeats: int) -> bool:
    pages: dict[str, list[tuple[float, str]]] = {}
    async with ClientSession(url) as traders, ClientSession(url) as browser:
        async with _trading(traders, rate) as alone:
            await asyncio.sleep(_QUIET_SECONDS)
        async with _trading(traders, rate) as beside:
            async for page, asked, load in _loads(Console(browser)):
                for _ in range(repeats):
                    began = perf_counter()
                    await load()
                    pages.setdefault(page, []).append(((perf_counter() - began) * 1000, asked))
    click.echo("| Page | Loads | Median ms | Slowest ms | Slowest load |\n|---|--:|--:|--:|---|")
    for page, times in pages.items():
        slowest, asked = max(times)
        click.echo(f"| {page} | {len(times)} | {median(ms for ms, _ in times):.0f} | {slowest:.0f} | {asked} |")
    click.echo("\n| Admission | Decisions | Median ms | p99 ms | Slowest ms |\n|---|--:|--:|--:|--:|")
    for name, all_ms in (("No readers", alone), ("Pages loading without pause", beside)):
        figures = median(all_ms), quantiles(all_ms, n=100)[-1], max(all_ms)
        click.echo(f"| {name} | {len(all_ms):,} | " + " | ".join(f"{it:.1f}" for it in figures) + " |")
    return all(max(times)[0] < _TARGET_MS for times in pages.values())


@click.command()
@click.argument("path", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--rate", type=click.IntRange(1), default=200, show_default=True, help="Decisions submitted a second.")
@click.option("--repeats", type=click.IntRange(1), default=2, show_default=True, help="Loads of each page and filter.")
def main(path: Path, rate: int, repeats: int) -> None:
    """Serve the 30-day store that benchmarks.fill wrote at PATH, and add to it. Exits 1 if a page takes 300 ms."""
    with processes.gateway(path.with_suffix(".toml"), path, path.with_suffix(".log")) as served:
        sys.exit(0 if server.run(_measure(served.url, rate, repeats)) else 1)


if __name__ == "__main__":
    main()
