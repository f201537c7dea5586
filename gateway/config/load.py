"""Reads the configuration file."""

import codecs
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gateway.config.convert import InvalidInput, convert
from gateway.config.endpoints import Url
from gateway.config.functions import resolve_reference
from gateway.config.limits import Limits
from gateway.config.model import Budget, ModelSettings
from gateway.config.notify import MOST_DESTINATIONS, Destination
from gateway.config.policy import Policy
from gateway.config.subunits import with_subunits
from gateway.config.tokens import Token, holds_secret, read_tokens
from gateway.config.validation import check_policy
from gateway.config.values import Name

_WIDE = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class ConfigError(Exception):
    """The configuration is invalid. The message names the file, the key and the fix."""


class Config(Struct, frozen=True, dict=True):
    policy: Policy
    tokens: dict[str, Token] = {}
    functions: dict[str, str] = {}
    """Maps each custom rule of the file, as written and as resolved, to its resolved reference."""
    model: ModelSettings | None = None
    budget: Budget = Budget()
    notify: dict[str, Destination] = {}
    public_url: str | None = None
    """Where people open the console. Notifications link to it."""

    def named_function(self, function: str) -> str:
        """The resolved reference of a custom rule. Raises unless the configuration file names it."""
        if function not in self.functions:
            raise InvalidInput(f"rules: the configuration file does not name {function[:200]!a}; add it there first")
        return self.functions[function]

    @cached_property
    def tokens_by_hash(self) -> dict[str, tuple[str, Token]]:
        return {token.sha256: (name, token) for name, token in self.tokens.items()}


class _Sections(Struct, frozen=True):
    """Those that are not part of the policy, apart from the tokens."""

    model: ModelSettings | None = None
    budget: Budget = Budget()
    notify: dict[Name, Destination] = {}
    public_url: Url | None = None


def load_config(path: Path) -> Config:
    with _as_config_error(path):
        return parse_config(_decode(path.read_bytes()), path.parent)


def append_to_config(path: Path, addition: str) -> None:
    """Appends text in the file's own encoding and line endings, and only if the file would still load."""
    with _as_config_error(path, "change"), path.open("r+b") as file:
        content = file.read()
        encoding = _WIDE.get(content[:2], "utf-8")
        newline = "\r\n" if "\r\n" in content.decode(encoding) else "\n"
        added = f"\n{addition}\n".replace("\n", newline).encode(encoding)
        parse_config(_decode(content + added), path.parent)
        file.write(added)


def parse_config(text: str, folder: Path | None = None) -> Config:
    """Parses and validates a configuration. The modules of custom rules are looked for in `folder` first."""
    try:
        return _config(_tables(text), folder)
    except InvalidInput as error:
        raise ConfigError(str(error)) from None


def policy_in(text: str) -> Policy:
    """Parses only the policy, unvalidated so that no rule is imported. Raises `ConfigError` or `InvalidInput`."""
    tables = _tables(text.removeprefix("\ufeff"))
    beside_it = ("tokens", *_Sections.__struct_fields__)
    return convert({key: table for key, table in tables.items() if key not in beside_it}, Policy)


def sample_config() -> Config:
    """What `ordergate serve` runs when it is given no file."""
    return parse_config(files(__package__).joinpath("sample.toml").read_text("utf-8"))


def with_functions(policy: Policy, resolve: Callable[[str], str]) -> Policy:
    """`policy`, with the function of each custom rule replaced. Nothing is imported."""

    def resolved(limits: Limits) -> Limits:
        return replace(limits, rules={name: resolve(function) for name, function in limits.rules.items()})

    accounts = {name: replace(account, limits=resolved(account.limits)) for name, account in policy.accounts.items()}
    return replace(policy, limits=resolved(policy.limits), accounts=accounts)


def _tables(text: str) -> dict[str, Any]:
    for number, line in enumerate(text.split("\n"), 1):
        if holds_secret(line):
            raise ConfigError(f"line {number} holds a token; the file takes only its sha256, from `ordergate token`")
    try:
        return tomllib.loads(text, parse_float=_exact)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"not valid TOML: {error}") from None


def _config(data: dict[str, Any], folder: Path | None) -> Config:
    functions: dict[str, str] = {}

    def pin(written: str) -> str:
        pinned = resolve_reference(written, folder) if folder else written
        functions[written] = functions[pinned] = pinned
        return pinned

    tokens = read_tokens(data.pop("tokens", {}))
    sections = convert({key: data.pop(key) for key in _Sections.__struct_fields__ if key in data}, _Sections)
    policy = with_subunits(with_functions(convert(data, Policy), pin))
    check_policy(policy)
    if len(sections.notify) > MOST_DESTINATIONS:
        raise InvalidInput(f"notify: there may be at most {MOST_DESTINATIONS} destinations")
    named = {f"tokens.{name}": it.accounts for name, it in tokens.items()}
    for key, accounts in (named | {f"notify.{name}": it.accounts for name, it in sections.notify.items()}).items():
        for account in accounts or ():
            if account not in policy.accounts:
                raise InvalidInput(f"{key}.accounts: there is no account {account}; add it under [accounts]")
    return Config(policy, tokens, functions, sections.model, sections.budget, sections.notify, sections.public_url)


@contextmanager
def _as_config_error(path: Path, verb: str = "read") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(f"cannot {verb} {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 or UTF-16 text; save it as UTF-8") from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def _exact(number: str) -> Decimal | str:
    """Parses a TOML float as a Decimal. One too large stays text, so that the error can name its key."""
    try:
        return Decimal(number)
    except ArithmeticError:
        return number


def _decode(content: bytes) -> str:
    wide = content[:2] in _WIDE
    return content.decode("utf-16" if wide else "utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
