"""Imports the Python functions that a configuration names as custom rules."""

import sys
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from contracts.amounts import own_arithmetic


def resolve_reference(reference: str, folder: Path) -> str:
    """Rewrites `module:function` to the full path of `module.py`, if `folder` has that file."""
    module, _, function = reference.rpartition(":")
    file = folder / f"{module.removesuffix('.py')}.py"
    return f"{file.resolve()}:{function}" if file.is_file() else reference


def load_function(reference: str) -> Callable[..., Any]:
    module, _, name = reference.rpartition(":")
    try:
        with own_arithmetic():
            function: Callable[..., Any] | None = getattr(_load_module(module), name, None)
    except (Exception, SystemExit) as error:
        why = type(error).__name__ + (f": {error}" if isinstance(error, ImportError | SyntaxError) else "")
        raise ValueError(f"cannot load {module} ({why}); put it beside the configuration file, or install it") from None
    if not callable(function):
        raise ValueError(f"{module} has no function {name}; new code in a loaded module needs a restart")
    return function


@lru_cache(maxsize=256)
def _load_module(module: str) -> ModuleType:
    if not module.endswith(".py"):
        return import_module(module)
    spec = spec_from_file_location(f"ordergate_rules_{Path(module).stem}", module)
    if spec is None or spec.loader is None:
        raise ImportError(module)
    sys.modules[spec.name] = loaded = module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded
