"""Prints the seconds that `Guard.parse` takes on the response on standard input. It runs in its own environment."""

import os
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from timeit import repeat

from peers.pydantic_check import Action
from pydantic import BaseModel


class Decision(BaseModel):
    actions: list[Action]
    reasoning: str


def _stay_offline(event: str, _: object) -> None:
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise OSError("a benchmark sends nothing anywhere")


if __name__ == "__main__":
    with TemporaryDirectory() as home:
        # Left alone, it reports its use to its makers, and one of its dependencies downloads a price list.
        Path(home, ".guardrailsrc").write_text("enable_metrics=false\n")
        os.environ |= {"HOME": home, "OTEL_SDK_DISABLED": "true", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        sys.addaudithook(_stay_offline)
        from guardrails import Guard

        guard, response = Guard.for_pydantic(Decision), sys.stdin.read()
        if guard.parse(response, num_reasks=0).validated_output is None:
            sys.exit("Guard.parse did not read the response")
        print(median(repeat(lambda: guard.parse(response, num_reasks=0), number=5, repeat=21)) / 5)
