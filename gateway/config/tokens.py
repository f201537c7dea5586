"""Bearer tokens. Only their hashes are kept, and outside the policy, which is journalled and shown."""

import re
import secrets
from hashlib import sha256
from typing import Annotated, Any, Literal

from msgspec import Struct

from gateway.config.convert import InvalidInput, convert
from gateway.config.values import Name

Role = Literal["bot", "feed", "viewer", "operator"]

LOCAL = "local"
"""The name under which records list the caller, when the gateway has no tokens."""

_RESERVED = (LOCAL, "ordergate")
# The prefix lets the gateway, and secret scanners, tell a token that has strayed.
_SHAPE = re.compile(rb"ogt_[A-Za-z0-9_-]{43}")
_HASH = re.compile(r"[0-9a-fA-F]{64}")


def _hash(value: Any) -> str:
    if not isinstance(value, str) or not _HASH.fullmatch(value):
        # The value is not shown, since the likeliest mistake is the token itself.
        raise ValueError("must be the 64 hex digits that `ordergate token` prints, never the token itself")
    return value.lower()


class Token(Struct, frozen=True):
    role: Role
    sha256: Annotated[str, _hash]
    accounts: tuple[Name, ...] | None = None
    """Left out, every account."""

    def __post_init__(self) -> None:
        if self.role == "bot" and not self.accounts:
            raise ValueError("a bot must name its accounts")
        if self.role in ("feed", "operator") and self.accounts is not None:
            raise ValueError(f"the role {self.role} cannot be limited to accounts; leave them out")
        if self.accounts == ():
            raise ValueError("accounts is empty; name some, or leave it out for all")


class _Section(Struct, frozen=True):
    tokens: dict[Name, Token]


def read_tokens(tables: Any) -> dict[str, Token]:
    """The `[tokens]` of a configuration file."""
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise InvalidInput("tokens: each must be a table, [tokens.NAME], as `ordergate token` prints it")
    tokens = convert({"tokens": tables}, _Section).tokens
    owners: dict[str, str] = {}
    for name, token in tokens.items():
        if name.lower() in _RESERVED:
            raise InvalidInput(f"tokens.{name}: records use that name for the gateway itself; choose another")
        if (owner := owners.setdefault(token.sha256, name)) != name:
            raise InvalidInput(f"tokens.{name}: it has the same sha256 as {owner}; make a token for each")
    return tokens


def new_secret() -> str:
    return f"ogt_{secrets.token_urlsafe(32)}"


def hash_of(secret: str) -> str:
    """A fast hash is enough: 256 random bits cannot be guessed."""
    return sha256(secret.encode(errors="replace")).hexdigest()


def holds_secret(content: str | bytes) -> bool:
    return _SHAPE.search(content.encode(errors="replace") if isinstance(content, str) else content) is not None
