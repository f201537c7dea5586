"""The process that atheris drives: `python -m fuzz.target FAULTS LIBFUZZER_ARGUMENTS...`."""

import re
import sys
import traceback
from pathlib import Path
from random import Random

import atheris

with atheris.instrument_imports(include=["gateway", "contracts"]):
    import gateway.parsing.contract  # noqa: F401

from fuzz.mutations import reshaped
from fuzz.oracles import Fault, examine
from fuzz.seeds import split


def main(faults: Path, arguments: list[str]) -> None:
    shortest: dict[str, int] = {}

    def try_one(data: bytes) -> None:
        """Keeps the shortest input for each kind of fault and goes on, so that one fault hides no other."""
        try:
            examine(*split(data))
        except Exception as error:
            kind = _kind(error)
            if len(data) < shortest.get(kind, sys.maxsize):
                shortest[kind] = len(data)
                (faults / kind).write_bytes(data)

    atheris.Setup([sys.argv[0], *arguments], try_one, custom_mutator=_mutated)
    atheris.Fuzz()


def _mutated(data: bytes, longest: int, seed: int) -> bytes:
    random = Random(seed)
    return (reshaped(data, random) if random.random() < 0.6 else bytes(atheris.Mutate(data, longest)))[:longest]


def _kind(error: Exception) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1].name
    return re.sub(r"\W+", "-", error.args[0] if isinstance(error, Fault) else f"{type(error).__name__} in {place}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
