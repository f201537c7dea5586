"""Prints the seconds that a folder's disk takes to sync a page: `python -m benchmarks.sync_time FOLDER`."""

import os
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile
from timeit import repeat


def sync_seconds(folder: Path) -> float:
    with TemporaryFile(dir=folder) as file:
        fd = file.fileno()
        return median(repeat(lambda: os.fsync(fd), lambda: os.pwrite(fd, bytes(4096), 0), number=1, repeat=201))


if __name__ == "__main__":
    print(sync_seconds(Path(sys.argv[1])))
