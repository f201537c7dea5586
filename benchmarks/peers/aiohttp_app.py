"""The ceiling for any aiohttp service: a handler that only reads the body."""

import socket

import uvloop
from aiohttp import web


async def read_only(request: web.Request) -> web.Response:
    await request.read()
    return web.Response(body=b"{}", content_type="application/json")


if __name__ == "__main__":
    app, listener = web.Application(), socket.create_server(("127.0.0.1", 0), backlog=1024)
    app.router.add_post("/v1/check", read_only)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    web.run_app(app, sock=listener, access_log=None, print=None, loop=uvloop.new_event_loop())
