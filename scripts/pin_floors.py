"""Prints each requirement of pyproject.toml, pinned to its lower bound.

As constraints, they fail an install in which a bound names no release, or another package forces a later one.
"""

import sys
import tomllib
from itertools import chain
from pathlib import Path

declared = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())
project = declared["project"]
extras = project["optional-dependencies"].values()
for requirement in chain(declared["build-system"]["requires"], project["dependencies"], *extras):
    if ">=" not in requirement.partition(";")[0]:
        sys.exit(f"{requirement} has no lower bound; give it one with >= in pyproject.toml")
    print(requirement.replace(">=", "==", 1))
