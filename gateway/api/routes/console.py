"""Serves the console's files. They hold no data, so they are public; the console calls the API with a token."""

from functools import cache
from importlib.resources import files
from pathlib import PurePath

from aiohttp import web

from contracts.problems import Problem
from gateway.api.access import PUBLIC
from gateway.api.routing import Call, Routes

routes = Routes()

_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy allowed, the browser refuses to parse any string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


@routes("GET", "/", PUBLIC, replies={200: {"text/html": str}})
async def get_console(call: Call) -> web.Response:
    """The console."""
    return _serve("index.html")


@routes("GET", "/console/{file}", PUBLIC, replies={200: dict.fromkeys(_TYPES.values(), str)})
async def get_console_file(call: Call) -> web.Response:
    """One of the console's scripts, style sheets or images."""
    return _serve(call.request.match_info["file"])


def _serve(name: str) -> web.Response:
    if (body := _files().get(name)) is None:
        raise Problem("not_found", "the console has no such file")
    return web.Response(body=body, content_type=_TYPES[PurePath(name).suffix], charset="utf-8", headers=_HEADERS)


@cache
def _files() -> dict[str, bytes]:
    """The console's files by name. A requested name is only ever a key here, never a path."""
    folder = files("gateway.api").joinpath("console")
    return {it.name: it.read_bytes() for it in folder.iterdir() if PurePath(it.name).suffix in _TYPES}
