"""The optional extras, and the command that installs one."""

import shlex
import sys
from importlib.util import find_spec

EXTRAS = {"calendars": "exchange-calendars>=4.11", "ccxt": "ccxt>=4.5", "mcp": "mcp>=2.4", "postgres": "asyncpg>=0.30"}
"""The requirement of each, as in pyproject.toml."""


def install_command(extra: str) -> str:
    """A shell command that installs the extra's requirement for the running interpreter, from any folder.

    It never names ordergate, which is on no registry. An environment that uv made has no pip.
    """
    python, requirement = shlex.quote(sys.executable), shlex.quote(EXTRAS[extra])
    return f"{python} -m pip install {requirement}" if find_spec("pip") else f"uv pip install -p {python} {requirement}"
