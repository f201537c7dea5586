"""Every route of the API: each module here has a table of them, called `routes`."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from gateway.api.access import PUBLIC
from gateway.api.openapi import describe
from gateway.api.routing import Call, Routes

_MODULES = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
ROUTES = Routes(route for module in _MODULES for route in module.routes)


@ROUTES("GET", "/openapi.json", PUBLIC)
async def get_openapi(call: Call) -> dict[str, Any]:
    """This description."""
    return _description(bool(call.settings.config.tokens))


@cache
def _description(has_tokens: bool) -> dict[str, Any]:
    return describe(ROUTES, has_tokens=has_tokens)
