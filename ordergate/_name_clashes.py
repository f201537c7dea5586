"""Reports a bot's own module that has the name of one of ordergate's top-level packages."""

import sys
import warnings
from importlib.util import find_spec
from pathlib import Path

_ROOT = Path(__file__).resolve().parent.parent


def check_names(*packages: str) -> None:
    """Raises ImportError if another module hides one of `packages`, and warns if one of them hides a bot's folder."""
    for name in packages:
        fix = f"has the same name as ordergate's package '{name}'; rename it, such as to my_{name}, and its imports"
        spec = find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve().parent != _ROOT / name:
            found = Path(spec.origin)
            raise ImportError(f"{found.parent if spec.submodule_search_locations else found} {fix}", name=name)
        # A folder without __init__.py loses to ours. That harms only a bot that imports from it.
        folder = Path(*sys.path[:1], name).resolve()
        if folder != _ROOT / name and any(folder.glob("*.py")):
            warnings.warn(f"{folder} cannot be imported: it {fix}", stacklevel=2)
