"""Who is using a data folder: its lock, and the file in which `cinga run` tells the other commands where it is."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import orjson

from cinga.text import require_utf8
from cinga.waiting import poll
from pipeline.errors import InputError

_LOCK = "lock"
_RUN_FILE = "run.json"
_LOCK_PATIENCE_SEC = 0.4  # another command may hold the lock for an instant, to see whether it is free


@dataclass
class Running:
    ingest_url: str
    console_url: str
    kafka: str
    redis: str
    db: str | None
    embedded_kafka: bool
    embedded_redis: bool
    token: str | None
    pids: dict[str, list[int]] = field(default_factory=dict)  # the services, and the processes beside them


@contextmanager
def locked(data_dir: Path) -> Iterator[None]:
    """Create the data folder and have it to ourselves. The lock ends with the process, however that ends."""
    require_utf8(data_dir, "the data folder's path")
    try:
        data_dir.mkdir(parents=True, exist_ok=True)
        lock = (data_dir / _LOCK).open("a")
    except OSError as error:
        raise InputError(f"cannot use {data_dir} as the data folder: {error.strerror}") from None
    with lock:
        if not poll(lambda: _try_lock(lock, fcntl.LOCK_EX), _LOCK_PATIENCE_SEC):
            raise InputError(f"the data folder {data_dir} is in use: stop that cinga, or pass --data-dir")
        (data_dir / _RUN_FILE).unlink(missing_ok=True)
        try:
            yield
        finally:
            (data_dir / _RUN_FILE).unlink(missing_ok=True)


def announce(data_dir: Path, running: Running) -> None:
    """Only its user can read the file, which may hold secrets."""
    draft = (data_dir / _RUN_FILE).with_suffix(".tmp")
    with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(orjson.dumps(running))
    draft.replace(data_dir / _RUN_FILE)


def announced(data_dir: Path) -> Running | None:
    """A file that a killed run has left does not count."""
    try:
        with (data_dir / _LOCK).open() as lock:
            if _try_lock(lock, fcntl.LOCK_SH):
                return None
        return Running(**orjson.loads((data_dir / _RUN_FILE).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None


def _try_lock(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
