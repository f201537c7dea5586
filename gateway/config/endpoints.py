"""Validates URLs and the names of environment variables. A wrong value is never shown: it may be a secret."""

import re
from contextlib import suppress
from ipaddress import ip_address
from typing import Annotated, Any
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def checked_url(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"https?://[^\s@?#\\]+", value) or not value.isprintable():
        raise ValueError("must be a URL that starts with http:// or https://, with no user, password or query")
    with suppress(ValueError):
        if (parts := urlsplit(value)).hostname and parts.port != 0:
            return value
    raise ValueError("must be a URL, and has no usable host and port")


def _variable(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,63}", value):
        raise ValueError("must be the name of an environment variable, in capitals, and never the key itself")
    return value


Url = Annotated[str, checked_url]
Variable = Annotated[str, _variable]
