"""Runs seeded histories of the gateway against a faulty broker, with crashes: `python -m benchmarks.simulate`."""

import argparse
import gc
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from contracts.amounts import use_exact_arithmetic
from tests.runtime.kinds import KINDS
from tests.runtime.simulation import QUARTERS, RAN_TO_THE_END, TRADED_LATE, simulate

_ALL = "all"
_HISTORIES, _FAILED, _CRASHES, _CPU = "histories", "broke an invariant", "crashes", "CPU ms"
_COLUMNS = _HISTORIES, _FAILED, RAN_TO_THE_END, TRADED_LATE, _CRASHES
_SECONDS_BETWEEN_REPORTS = 30


def _kind_of(account: str, seed: int) -> str:
    return list(KINDS)[seed % len(KINDS)] if account == _ALL else account


def _prepare() -> None:
    use_exact_arithmetic()
    gc.freeze()
    gc.set_threshold(50_000)


def _outcome(account: str, seed: int) -> Counter[str]:
    kind, began = _kind_of(account, seed), time.process_time()
    try:
        history = simulate(seed, KINDS[kind])
    except Exception as error:
        print(f"--account {kind} --first-seed {seed} --histories 1: {error!r}", flush=True)
        return Counter([_HISTORIES, _FAILED])
    history.disk.close()
    crashes = sum(count for name, count in history.seen.items() if name.startswith("crash "))
    milliseconds = round((time.process_time() - began) * 1000)
    return Counter({**history.seen, _HISTORIES: 1, _CRASHES: crashes, _CPU: milliseconds})


def _print_kinds(totals: dict[str, Counter[str]]) -> None:
    heads = *_COLUMNS, "CPU ms each"
    print(f"\n{'account':<16}", *heads, "bots' orders that went out, by quarter", sep="  ")
    for kind, seen in totals.items():
        figures = *(seen[it] for it in _COLUMNS), seen[_CPU] // seen[_HISTORIES]
        cells = (f"{it:>{len(head)},}" for it, head in zip(figures, heads, strict=True))
        print(f"{kind:<16}", *cells, " ".join(f"{seen[it]:>8,}" for it in QUARTERS), sep="  ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--account", choices=[_ALL, *KINDS], default=_ALL, help="with all, each seed has its own kind")
    parser.add_argument("--histories", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    began = reported = time.monotonic()
    seeds = range(options.first_seed, options.first_seed + options.histories)
    by_kind, seen = defaultdict[str, Counter[str]](Counter), Counter[str]()
    with ProcessPoolExecutor(options.processes, initializer=_prepare) as pool:
        outcomes = pool.map(partial(_outcome, options.account), seeds, chunksize=50)
        for seed, outcome in zip(seeds, outcomes, strict=True):
            by_kind[_kind_of(options.account, seed)].update(outcome)
            seen.update(outcome)
            if (now := time.monotonic()) - reported >= _SECONDS_BETWEEN_REPORTS:
                reported, left = now, (now - began) * (len(seeds) / seen[_HISTORIES] - 1)
                print(f"seeds {seeds[0]} to {seed}: {seen[_FAILED]} {_FAILED}, {left / 60:.0f} min to go", flush=True)
    for name, count in sorted(seen.items()):
        print(f"{count:>11,}  {name}")
    _print_kinds({it: by_kind[it] for it in KINDS if it in by_kind} | ({_ALL: seen} if len(by_kind) > 1 else {}))
    print(f"\n{len(seeds):,} histories in {time.monotonic() - began:.0f} s: {seen[_FAILED]} {_FAILED}")
    raise SystemExit(bool(seen[_FAILED]))


if __name__ == "__main__":
    main()
