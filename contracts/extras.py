"""The optional extras, and the command that installs one."""

import shlex
import sys
from importlib.util import find_spec

from contracts.problems import Problem

EXTRAS = {
    "calendars": "exchange-calendars>=4.13.3",
    "ccxt": "ccxt>=4.5.98",
    "mcp": "mcp>=2.4",
    "notify": "apprise>=2.4",
    "postgres": "asyncpg>=0.30",
    "strategies": "ta-lib>=0.8",
}
"""The requirement of each, as in pyproject.toml."""


def install_command(extra: str) -> str:
    """A shell command that installs the extra's requirement for the running interpreter, from any folder.

    It never names ordergate, which is on no registry. An environment that uv made has no pip.
    """
    python, requirement = shlex.quote(sys.executable), shlex.quote(EXTRAS[extra])
    return f"{python} -m pip install {requirement}" if find_spec("pip") else f"uv pip install -p {python} {requirement}"


def require_strategies() -> None:
    """Call it before importing a module that needs TA-Lib, or the numpy that comes with it."""
    if find_spec("talib") is None:
        raise Problem("no_extra", f"bars and indicators need an extra; run: {install_command('strategies')}")
