"""Logs are JSON Lines on standard error. A line about a reading has its `trace_id`, `device_id` and `stream_id`."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from logging.handlers import RotatingFileHandler
from pathlib import Path

import orjson

from pipeline.times import format_time

_FILE_BYTES = 10 * 1024 * 1024
_CONTEXT = ("service", "trace_id", "device_id", "stream_id")


class _JsonFormatter(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        if getattr(record, "formatted", False):
            return record.getMessage()
        line = {
            "time": format_time(int(record.created * 1000) * 1000),
            "level": record.levelname.lower(),
            "service": self._service,
            "message": record.getMessage(),
            **{name: getattr(record, name) for name in _CONTEXT if hasattr(record, name)},
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return orjson.dumps(line).decode()


def log_as(service: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter(service))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)


@contextmanager
def shared_log(path: Path) -> Iterator[Callable[[str, str], None]]:
    """One rotating file for the supervisor's own log and, through the function yielded, its children's lines."""
    handler = RotatingFileHandler(path, maxBytes=_FILE_BYTES, backupCount=2, encoding="utf-8")
    handler.setFormatter(_JsonFormatter("supervisor"))

    def write(service: str, line: str) -> None:
        fields = {"msg": line, "levelname": "INFO", "service": service, "formatted": line.startswith('{"time"')}
        handler.handle(logging.makeLogRecord(fields))

    logging.getLogger().addHandler(handler)
    try:
        yield write
    finally:
        logging.getLogger().removeHandler(handler)
        handler.close()


def crashes_in(path: Path) -> list[str]:
    """The exceptions that escaped from service code, as the shared log has them."""
    lines = (orjson.loads(line) for line in path.read_bytes().splitlines() if b'"exception":' in line)
    return [f"{line['service']} died of {line['exception'].splitlines()[-1]}" for line in lines]
