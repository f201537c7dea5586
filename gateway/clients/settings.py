"""A client's settings (URL, token, account, timeout and retries), and their validation."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

DEFAULT_URL = "http://127.0.0.1:8470"
_VISIBLE = re.compile(r"[!-~]*")


class BadUrl(ValueError):
    pass


@dataclass(frozen=True)
class Settings:
    url: str
    token: str = field(repr=False)
    account: str | None
    bot: str | None
    timeout: float
    retries: int

    def __post_init__(self) -> None:
        # Neither value is shown, since either may hold a secret.
        if not _VISIBLE.fullmatch(self.token):
            raise ValueError("token or ORDERGATE_TOKEN must hold the token alone, with no spaces or line breaks")
        if not _is_plain_url(self.url):
            raise BadUrl(f"url must look like {DEFAULT_URL}, with no user or query; a token goes in ORDERGATE_TOKEN")
        if not self.timeout > 0:
            raise ValueError("timeout must be a number of seconds above 0")
        if not isinstance(self.retries, int) or self.retries < 0:
            raise ValueError("retries must be a whole number, 0 or more")


def settings_from(
    url: str | None, token: str | None, account: str | None, bot: str | None, timeout: float, retries: int
) -> Settings:
    """Builds the settings, taking a missing URL, token or account from the environment."""
    url = os.environ.get("ORDERGATE_URL", DEFAULT_URL) if url is None else url
    token = os.environ.get("ORDERGATE_TOKEN", "") if token is None else token
    account = os.environ.get("ORDERGATE_ACCOUNT") if account is None else account
    return Settings(url.rstrip("/"), token.strip(), account, bot, timeout, retries)


def _is_plain_url(url: str) -> bool:
    if not _VISIBLE.fullmatch(url) or re.search(r"[@?#]|ogt_", url):
        return False
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool((parts.hostname or "").encode("idna")) and parts.port != 0
    except ValueError:
        return False
