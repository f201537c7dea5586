"""The listening socket."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress

from aiohttp import web

from gateway.api.app import App
from gateway.api.connections import MOST_CONNECTIONS, Connections

_DRAIN_SECONDS = 5
# The rest are for spare connections, the store, brokers and the model.
_FILES_PER_CONNECTION = 2


@asynccontextmanager
async def listening(app: App, host: str, port: int) -> AsyncIterator[str]:
    """Yields the URL. On the way out it stops accepting, then answers the requests in flight."""
    loop, runner = asyncio.get_running_loop(), web.ServerRunner(web.Server(app.handle), shutdown_timeout=_DRAIN_SECONDS)
    async with AsyncExitStack() as stack:
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        assert runner.server is not None
        connections = Connections(runner.server, _claim_files() // _FILES_PER_CONNECTION)
        stack.callback(asyncio.create_task(connections.keep_looking()).cancel)
        server = stack.enter_context(closing(await loop.create_server(connections.new, host, port, backlog=1024)))
        address, port = server.sockets[0].getsockname()[:2]
        yield f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def _claim_files() -> int:
    """Raise the limit on open files to what the most connections need, if allowed. Returns how many of those it has."""
    wanted = MOST_CONNECTIONS * _FILES_PER_CONNECTION
    if sys.platform == "win32":
        return wanted
    import resource

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed, possible = (wanted if it == resource.RLIM_INFINITY else min(it, wanted) for it in limits)
    if allowed < possible:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (possible, limits[1]))
            return possible
    return allowed
