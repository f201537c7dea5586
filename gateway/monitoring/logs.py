"""One JSON object a line, on standard error. JSON keeps a model's text from forging a line."""

import atexit
import logging
import os
import select
import stat
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec
import structlog

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()

_encode_lines = msgspec.json.Encoder(enc_hook=repr).encode_lines

_MOST_BACKLOG = 16 * 1024 * 1024
_GATHER_SECONDS = 0.005
_DRAIN_SECONDS = 2


def write_lines(events: Sequence[dict[str, Any]]) -> None:
    """For lines that come with every request. Each must bring its own `event`, `level` and `time`."""
    try:
        lines = _encode_lines(events)
    except UnicodeEncodeError:
        lines = _encode_lines([{key: _escaped(value) for key, value in event.items()} for event in events])
    _sink.write(lines)


def _escaped(value: object) -> object:
    """Half of a surrogate pair is not UTF-8."""
    if isinstance(value, datetime | int | None):
        return value
    return str(value).encode(errors="backslashreplace").decode()


def _write_to_stderr(lines: bytes) -> None:
    """A log that cannot be written must never fail an order that has been committed."""
    try:
        sys.stderr.buffer.write(lines)
        sys.stderr.buffer.flush()
    except (OSError, ValueError):
        pass


class _Relay:
    """Writes to a pipe or a terminal from a thread, so that a reader who stops reading cannot stop the gateway."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._backlog = bytearray()
        self._dropped = 0
        # A collection can run a finalizer that logs, in a thread that holds this already.
        self._lock = threading.RLock()
        self._wanted = threading.Event()
        self._is_ending = False
        self._thread = threading.Thread(target=self._keep_writing, name="log", daemon=True)
        self._thread.start()
        atexit.register(self._drain)

    def write(self, lines: bytes) -> None:
        with self._lock:
            if len(self._backlog) > _MOST_BACKLOG:
                self._dropped += lines.count(b"\n")
            else:
                self._backlog += lines
        if not self._wanted.is_set():
            self._wanted.set()

    def _keep_writing(self) -> None:
        while self._wanted.wait():
            time.sleep(_GATHER_SECONDS)
            self._wanted.clear()
            is_last = self._is_ending
            with self._lock:
                lines, dropped, self._backlog, self._dropped = self._backlog, self._dropped, bytearray(), 0
            if dropped:
                note = {"count": dropped, "event": "log_lines_dropped", "level": "error", "time": datetime.now(UTC)}
                lines += _encode_lines([note])
            with suppress(OSError):
                self._write_all(lines)
            if is_last:
                return

    def _write_all(self, lines: bytearray) -> None:
        while lines:
            try:
                del lines[: os.write(self._descriptor, lines)]
            except BlockingIOError:
                # Whoever shares the pipe or the terminal may have set it not to block.
                select.select([], [self._descriptor], [])

    def _drain(self) -> None:
        self._is_ending = True
        self._wanted.set()
        self._thread.join(_DRAIN_SECONDS)


class _Sink:
    """Also the logger that structlog hands its events to."""

    write: Callable[[bytes], None] = staticmethod(_write_to_stderr)

    def _take(self, **event: Any) -> None:
        write_lines([event])

    info = warning = error = exception = critical = _take


_sink = _Sink()


class _FromLibraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A library's exception may quote a request, headers and all, so only its type is kept.
        error = record.exc_info[0].__name__ if record.exc_info and record.exc_info[0] else None
        log.warning("library_message", logger=record.name, message=record.getMessage(), error=error)


def configure_logging() -> None:
    with suppress(OSError, ValueError, AttributeError):
        if not stat.S_ISREG(os.fstat(descriptor := sys.stderr.fileno()).st_mode):
            _sink.write = _Relay(descriptor).write
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso", key="time"),
            structlog.processors.format_exc_info,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda: _sink,
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_FromLibraries()], force=True)
