"""Identifies the caller by its token, and checks its role and the accounts that it may use."""

from typing import Literal

from aiohttp import web
from msgspec import Struct

from contracts.problems import Problem
from gateway.config.tokens import LOCAL, Role, Token, hash_of, holds_secret

CallerRole = Literal[Role, "anonymous"]


class Caller(Struct, frozen=True):
    """`name` is null on a gateway without tokens. `accounts` is null for a caller that reaches them all."""

    name: str | None
    role: CallerRole
    accounts: tuple[str, ...] | None = None

    @property
    def author(self) -> str:
        """The name that stored records give this caller."""
        return self.name or LOCAL

    def require(self, account: str) -> None:
        """Refuse a caller that may not use `account`."""
        if self.accounts is not None and account not in self.accounts:
            raise Problem("forbidden", f"the token {self.name} reaches only {', '.join(self.accounts)}")

    def as_bot(self, claimed: str | None) -> str | None:
        """The bot name for this caller's orders. A token fixes it, or a halted bot could take another name."""
        if self.name is not None and claimed not in (None, self.name):
            raise Problem("forbidden", f"this token acts as {self.name}, and cannot name another bot")
        return self.name or claimed


class Roles(Struct, frozen=True):
    """Who may call a route."""

    names: tuple[CallerRole, ...]
    every_account: bool = False
    """The route shows all accounts at once, so a token that is limited to some is refused."""

    @property
    def is_public(self) -> bool:
        return "anonymous" in self.names

    def admit(self, caller: Caller) -> None:
        if caller.role == "anonymous" and not self.is_public:
            raise Problem("unauthorized", "send a known token, in the header `Authorization: Bearer TOKEN`")
        if caller.role not in self.names:
            raise Problem("forbidden", f"this needs the role {' or '.join(self.names)}, not {caller.role}")
        if self.every_account and caller.accounts is not None:
            raise Problem("forbidden", "this shows every account, and the token is limited to some")


OPERATORS = Roles(("operator",))
FEEDS = Roles(("feed", "operator"))
TRADERS = Roles(("bot", "operator"))
READERS = Roles(("bot", "viewer", "operator"))
OVERSEERS = Roles(("viewer", "operator"), every_account=True)
ANY_TOKEN = Roles(("bot", "feed", "viewer", "operator"))
PUBLIC = Roles((*ANY_TOKEN.names, "anonymous"))

_LOCAL_OPERATOR = Caller(None, "operator")
_ANONYMOUS = Caller(None, "anonymous", ())


def identify(request: web.BaseRequest, tokens: dict[str, tuple[str, Token]]) -> Caller:
    """The caller that the bearer token names. `tokens` is keyed by hash, so a look-up's time reveals no secret."""
    if not tokens:
        return _LOCAL_OPERATOR
    headers = request.headers.getall("Authorization", ())
    scheme, _, secret = headers[0].partition(" ") if len(headers) == 1 else ("", "", "")
    secret = secret.strip()
    if scheme.lower() != "bearer" or not secret or (found := tokens.get(hash_of(secret))) is None:
        return _ANONYMOUS
    name, token = found
    return Caller(name, token.role, token.accounts)


def refuse_secrets(content: str | bytes, where: str) -> None:
    """Refuse content that holds a token, since it could be stored, logged or quoted back."""
    if holds_secret(content):
        raise Problem("invalid_request", f"{where} holds a token, which belongs in the Authorization header only")
