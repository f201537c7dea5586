"""Writes the log to standard error, one JSON object a line. JSON keeps a model's text from forging a line."""

import atexit
import logging
import os
import select
import stat
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from logging.handlers import QueueHandler, QueueListener
from queue import SimpleQueue
from typing import Any, cast

import msgspec
import structlog

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()

_encode_lines = msgspec.json.Encoder(enc_hook=repr).encode_lines

_MAX_QUEUED_BYTES = 16 * 1024 * 1024
_FLUSH_SECONDS = 2


def write_lines(events: Sequence[dict[str, Any]]) -> None:
    """Write events directly, which is quicker than `log`. Each must have its own `event`, `level` and `time`."""
    try:
        lines = _encode_lines(events)
    except UnicodeEncodeError:
        lines = _encode_lines([{key: _escaped(value) for key, value in event.items()} for event in events])
    _sink.write(lines)


def _escaped(value: object) -> object:
    """The value with any lone surrogate escaped, since UTF-8 cannot encode one."""
    if isinstance(value, datetime | int | None):
        return value
    return str(value).encode(errors="backslashreplace").decode()


def _write_to_stderr(lines: bytes) -> None:
    """Write, and ignore failure: the log must never fail an order that has been committed."""
    try:
        sys.stderr.buffer.write(lines)
        sys.stderr.buffer.flush()
    except (OSError, ValueError):
        pass


class _LogQueue(QueueListener):
    """Writes to a pipe or a terminal from a thread, so that a reader who stops reading cannot stop the gateway."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(SimpleQueue())
        self._descriptor = descriptor
        self._handler = QueueHandler(self.queue)
        # The bound is in bytes, since one record holds a whole batch of lines.
        self._bytes = self._dropped = 0
        self._changed = threading.Condition()
        self.start()
        atexit.register(self._flush)

    def write(self, lines: bytes) -> None:
        with self._changed:
            if self._bytes > _MAX_QUEUED_BYTES:
                self._dropped += lines.count(b"\n")
            else:
                self._enqueue(lines)

    def handle(self, record: logging.LogRecord) -> None:
        lines = cast(bytes, record.msg)
        with suppress(OSError):
            _write_all(self._descriptor, memoryview(lines))
        with self._changed:
            self._bytes -= len(lines)
            if count := self._dropped:
                self._dropped = 0
                note = {"count": count, "event": "log_lines_dropped", "level": "error", "time": datetime.now(UTC)}
                self._enqueue(_encode_lines([note]))
            self._changed.notify()

    def _enqueue(self, lines: bytes) -> None:
        self._bytes += len(lines)
        self._handler.enqueue(logging.makeLogRecord({"msg": lines}))

    def _flush(self) -> None:
        # `stop` would wait for ever on a pipe that nobody reads.
        with self._changed:
            self._changed.wait_for(lambda: not self._bytes, _FLUSH_SECONDS)


def _write_all(descriptor: int, data: memoryview) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            # Whoever shares the pipe or the terminal may have set it not to block.
            select.select([], [descriptor], [])


class _Sink:
    """The logger that structlog hands its events to. `write` is where the encoded lines go."""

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
            _sink.write = _LogQueue(descriptor).write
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
