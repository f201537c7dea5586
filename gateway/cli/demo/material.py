"""The configuration and the responses that ship with the demo."""

import tomllib
from importlib.resources import files

import msgspec

from gateway.config import Config, parse_config

ACCOUNT = "paper"


class Example(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    text: str
    model: str | None = None
    """The model whose unedited output `text` is. A written example has none."""


def demo_config() -> Config:
    return parse_config(_read("config.toml"))


def examples() -> list[Example]:
    return msgspec.convert(tomllib.loads(_read("examples.toml"))["examples"], list[Example])


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")
