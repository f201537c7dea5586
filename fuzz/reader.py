"""Fuzzes the reader and the contract with atheris, then times what it found at the size of the largest response."""

import hashlib
import random
import re
import subprocess
import sys
import time
from pathlib import Path

from contracts.reading import MAX_BYTES
from fuzz import ROOT
from fuzz.oracles import examine
from fuzz.seeds import LONGEST, dictionary, seeds, split
from gateway.parsing.contract import check

_SLOW_SECONDS = 1
_STRETCHING_SHARE = 0.1
_PROGRESS = re.compile(r"#(\d+)\s+DONE\s+cov: (\d+)")


def run(folder: Path, seconds: int) -> bool:
    """Fuzz for `seconds`. The corpus and any faults are kept, and the next run tries the faults first."""
    corpus, faults = folder / "corpus", folder / "faults"
    for each in (corpus, faults):
        each.mkdir(parents=True, exist_ok=True)
    earlier = list(faults.iterdir())
    for data in (*seeds(), *map(Path.read_bytes, earlier)):
        (corpus / hashlib.sha1(data).hexdigest()).write_bytes(data)
    for file in earlier:
        file.unlink()
    finished = _fuzz(folder, corpus, faults, seconds)
    _stretch(corpus, faults, seconds * _STRETCHING_SHARE)
    found = sorted(faults.iterdir())
    for file in found:
        print(f"FAULT: see it again with: python -m fuzz --again {file}")
    return finished and not found


def again(file: Path) -> None:
    body, rules = split(file.read_bytes())
    print(f"dialect {rules.dialect_name}: {body[:LONGEST]!r}")
    print(f"check takes {_seconds_for(file.read_bytes()):.3f} s")
    examine(body, rules)


def _fuzz(folder: Path, corpus: Path, faults: Path, seconds: int) -> bool:
    words, log = folder / "dictionary", folder / "log"
    words.write_text(dictionary())
    options = {"max_total_time": seconds, "max_len": LONGEST, "timeout": 20, "dict": words}
    flags = [f"-{name}={value}" for name, value in options.items()]
    argv = [sys.executable, "-m", "fuzz.target", str(faults), str(corpus), f"-artifact_prefix={faults}/", *flags]
    print(f"atheris runs for {seconds} s, and writes to {log}", flush=True)
    with log.open("wb") as output:
        status = subprocess.run(argv, cwd=ROOT, stdout=output, stderr=output).returncode
    done = _PROGRESS.search(log.read_text(errors="replace"))
    print(f"{int(done[1]):,} inputs reached {int(done[2]):,} edges" if done else f"atheris stopped early: see {log}")
    return status == 0 and done is not None


def _stretch(corpus: Path, faults: Path, seconds: float) -> None:
    """Time each input with a slice repeated up to the size limit, since short inputs hide quadratic work."""
    inputs = [data for file in corpus.iterdir() if len(data := file.read_bytes()) > 1]
    deadline, count, slowest = time.monotonic() + seconds, 0, 0.0
    while time.monotonic() < deadline:
        data = random.choice(inputs)
        start = random.randrange(1, len(data))
        piece = data[start : start + random.choice((1, 2, 4, 8, 16, 64, LONGEST))]
        stretched = data[:start] + piece * ((MAX_BYTES - len(data)) // len(piece)) + data[start:]
        # Written first, so that an input that hangs or raises is there to be found.
        (trying := faults / "stretched").write_bytes(stretched)
        taken = _seconds_for(stretched)
        if taken > max(slowest, _SLOW_SECONDS):
            trying.replace(faults / "slow")
        trying.unlink(missing_ok=True)
        count, slowest = count + 1, max(slowest, taken)
    print(f"of {count:,} inputs stretched to 1 MiB, the slowest took {slowest:.2f} s")


def _seconds_for(data: bytes) -> float:
    started = time.process_time()
    check(*split(data))
    return time.process_time() - started
