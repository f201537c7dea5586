"""Opens the listening socket, and closes it in order."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress

from aiohttp import web

from gateway.api.connections import MAX_CONNECTIONS, Connections

_DRAIN_SECONDS = 5
# The rest are for spare connections, the store, brokers and the model.
_FILES_PER_CONNECTION = 2


@asynccontextmanager
async def listening(app: web.Application, host: str, port: int) -> AsyncIterator[str]:
    """Listen, and yield the URL. On exit, stop accepting and answer the requests in flight."""
    loop, runner = asyncio.get_running_loop(), web.AppRunner(app, shutdown_timeout=_DRAIN_SECONDS)
    async with AsyncExitStack() as stack:
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        assert runner.server is not None
        connections = Connections(runner.server, _raise_file_limit() // _FILES_PER_CONNECTION)
        stack.callback(asyncio.create_task(connections.sweep_every_second()).cancel)
        server = stack.enter_context(closing(await loop.create_server(connections.new, host, port, backlog=1024)))
        address, port = server.sockets[0].getsockname()[:2]
        yield f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def _raise_file_limit() -> int:
    """Raise the limit on open files towards what `MAX_CONNECTIONS` need. Returns how many files may be used."""
    wanted = MAX_CONNECTIONS * _FILES_PER_CONNECTION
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
