"""Reads brokers' keys from the environment, and removes them from error messages."""

import os
import re
from collections.abc import Iterable

from executors.protocol import BrokerError

# A signed request carries its signature, and at some exchanges its key, in the URL.
_URL = re.compile(r"https?://\S+")


def read_key(variable: str) -> str:
    if not (key := os.environ.get(variable, "").strip()):
        raise BrokerError(f"the environment variable {variable} is not set; put the broker's key in it")
    return key


def redacted(text: str, keys: Iterable[str]) -> str:
    for key in sorted(keys, key=len, reverse=True):
        text = text.replace(key, "[key]")
    return _URL.sub("[url]", text)
