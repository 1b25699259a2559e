"""Each service's process reports to the `workers` table once a second, for `status`, the live table and the console.

Nothing that the guarantees rest on reads it.
"""

import os
import socket
from dataclasses import dataclass
from typing import Any

import orjson

from pipeline.ports import Transaction
from pipeline.sql.schema import WORKERS
from pipeline.sql.statements import delete_by_key
from pipeline.times import SECOND_US

INTERVAL_SEC = 1
_FRESH_US = 5 * SECOND_US
_FORGET_US = 600 * SECOND_US


@dataclass(frozen=True)
class Heartbeat:
    service: str
    host: str
    pid: int
    seen_us: int
    report: dict[str, Any]  # the fields of `Stats`, and `waits_for`: an outage, or None


def beat(tx: Transaction, service: str, report: dict[str, Any], now_us: int) -> None:
    tx.upsert(WORKERS, [(service, socket.gethostname(), os.getpid(), now_us, orjson.dumps(report).decode())])


def sign_off(tx: Transaction, service: str) -> None:
    tx.execute(delete_by_key(WORKERS), service, socket.gethostname(), os.getpid())


def forget_old(tx: Transaction, now_us: int) -> None:
    tx.execute("DELETE FROM workers WHERE seen_us < ?", now_us - _FORGET_US)


def live_heartbeats(tx: Transaction, now_us: int) -> list[Heartbeat]:
    rows = tx.query(
        "SELECT service, host, pid, seen_us, report FROM workers WHERE seen_us > ? ORDER BY service, host, pid",
        now_us - _FRESH_US,
    )
    return [
        Heartbeat(service, host, pid, seen_us, orjson.loads(report))
        for service, host, pid, seen_us, report in rows
        if host != socket.gethostname() or _exists(pid)
    ]


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
