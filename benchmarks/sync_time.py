"""Prints the seconds that a folder's disk takes to write and sync a page: `python -m benchmarks.sync_time FOLDER`."""

import os
import sys
from statistics import median
from tempfile import TemporaryFile
from timeit import repeat

if __name__ == "__main__":
    with TemporaryFile(dir=sys.argv[1]) as file:

        def sync() -> None:
            os.pwrite(file.fileno(), bytes(4096), 0)
            os.fsync(file.fileno())

        print(median(repeat(sync, number=1, repeat=500)))
