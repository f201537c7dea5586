"""What a running process has used, as Linux counts it."""

import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """Of all its threads, from its CPU clock. The ticks in `/proc/PID/stat` are 10 ms each."""
    return time.clock_gettime(~pid << 3 | 2)  # The id that clock_getcpuclockid(3) gives, which Python does not wrap.


def resident_megabytes(pid: int, *, peak: bool = False) -> float:
    field = "VmHWM:" if peak else "VmRSS:"
    return int(Path(f"/proc/{pid}/status").read_text().partition(field)[2].split()[0]) * 1024 / 1e6
