"""Runs seeded histories of the gateway against a faulty broker, with crashes: `python -m benchmarks.simulate`."""

import argparse
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.runtime import stop_orders
from tests.runtime.margin import histories
from tests.runtime.simulation import simulate

KINDS = histories.KINDS | stop_orders.KINDS


def _outcome(account: str, seed: int) -> Counter[str]:
    try:
        history = simulate(seed, KINDS[account])
    except Exception as error:
        print(f"seed {seed}: {error!r}", flush=True)
        return Counter(failed=1)
    history.disk.close()
    return Counter(history.seen)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--account", choices=KINDS, default="cash")
    parser.add_argument("--histories", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    began, seen = time.monotonic(), Counter[str]()
    seeds = range(options.first_seed, options.first_seed + options.histories)
    with ProcessPoolExecutor(options.processes) as pool:
        for outcome in pool.map(partial(_outcome, options.account), seeds, chunksize=50):
            seen.update(outcome)
    for name, count in sorted(seen.items()):
        print(f"{count:>9,}  {name}")
    print(f"{options.histories:,} histories in {time.monotonic() - began:.0f} s: {seen['failed']} broke an invariant")
    raise SystemExit(bool(seen["failed"]))


if __name__ == "__main__":
    main()
