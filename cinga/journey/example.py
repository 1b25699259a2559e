"""The reading that the console and the demo follow: the contract's example, from a meter of its own.

No fleet and no user reports under this id, so a fault or a hold aimed at it touches no other reading.
"""

import time
from typing import Any

import orjson

from cinga.deployment import Running
from pipeline.config.metering import Metering
from pipeline.config.versions import ConfigVersions, register
from pipeline.contracts.example import EXAMPLE_CT_RATIO, EXAMPLE_PACKET
from pipeline.errors import InputError, WorkError
from pipeline.ports import Database
from pipeline.times import SystemClock, format_time
from simulator.fleet.client import post_until_answered

EXAMPLE_DEVICE = "EXAMPLE"
_PATIENCE_SEC = 10


class _Deadline:
    def __init__(self) -> None:
        self._at = time.monotonic() + _PATIENCE_SEC

    def wait(self, timeout: float, /) -> bool:
        time.sleep(timeout)
        return time.monotonic() > self._at


def send_example(db: Database, running: Running) -> int:
    """Post it with the present time, and return its stream id."""
    now_us = SystemClock().now_us() // 1000 * 1000
    metering = ConfigVersions(db).newest()
    if EXAMPLE_DEVICE not in metering.devices:
        devices = {**metering.devices, EXAMPLE_DEVICE: {"ct_ratio": EXAMPLE_CT_RATIO}}
        register(db, Metering(metering.defaults, devices), now_us)
    _post(running, EXAMPLE_DEVICE, now_us, EXAMPLE_PACKET["measurements"])
    with db.read() as tx:
        query = "SELECT stream_id FROM fingerprints WHERE device_id = ? AND device_time_us = ?"
        return int(tx.query(query, EXAMPLE_DEVICE, now_us)[0][0])


def resend(db: Database, running: Running, stream_id: int) -> dict[str, Any]:
    """Post a stored packet once more, as a modem does that missed the answer. Returns ingest's answer."""
    with db.read() as tx:
        packets = tx.query("SELECT device_id, device_time_us, measurements FROM packets WHERE stream_id = ?", stream_id)
    if not packets:
        raise InputError("there is no such packet to send again")
    [(device_id, time_us, measurements)] = packets
    return _post(running, device_id, time_us, orjson.loads(measurements))


def _post(running: Running, device_id: str, time_us: int, measurements: dict[str, float]) -> dict[str, Any]:
    packet = {"device_id": device_id, "device_time": format_time(time_us), "measurements": measurements}
    answer = post_until_answered(running.ingest_url, orjson.dumps(packet), _Deadline(), running.token)
    if answer is None or answer.status != 202:
        raise WorkError(f"ingest did not take the packet: {answer.body.decode() if answer else 'no answer'}")
    return dict(answer.json())
