"""The reading that the console and the demo follow: the contract's example, from a simulated meter of its own.

No fleet reports under this id, so a fault that is aimed at it strikes no other reading.
"""

import time
from dataclasses import replace
from typing import Any

import orjson

from cinga.deployment import Deployment
from cinga.injection import Injection, Injector
from cinga.settings import apply_settings
from cinga.waiting import poll
from pipeline.contracts.example import EXAMPLE_CT_RATIO, EXAMPLE_PACKET
from pipeline.contracts.stages import STAGE_NAMES
from pipeline.errors import InputError, WorkError
from pipeline.ports import Database
from pipeline.times import SystemClock, format_time
from simulator.faults.traps.steps import Hang
from simulator.fleet.client import post_until_answered

EXAMPLE_DEVICE = "EXAMPLE"

_PATIENCE_SEC = 10


class _Deadline:
    """Tells a post when to give up."""

    def __init__(self) -> None:
        self._at = time.monotonic() + _PATIENCE_SEC

    def wait(self, timeout: float, /) -> bool:
        time.sleep(timeout)
        return time.monotonic() > self._at


def held_stage(injection: Injection) -> str | None:
    """The stage at which this fault holds the example, if that is what it does."""
    fault = injection.fault
    return fault.service if isinstance(fault, Hang) and fault.device_id == EXAMPLE_DEVICE else None


class ExampleMeter:
    def __init__(self, deployment: Deployment, db: Database) -> None:
        self._deployment = replace(deployment, config_source=None)  # the stored settings stay as they are
        self._db = db
        self._faults = Injector(deployment)

    def send(self) -> int:
        """Post the example with the present time, and return its stream id."""
        apply_settings(self._deployment, self._db, {EXAMPLE_DEVICE: {"ct_ratio": EXAMPLE_CT_RATIO}})
        now_us = SystemClock().now_us() // 1000 * 1000
        self._post(EXAMPLE_DEVICE, now_us, EXAMPLE_PACKET["measurements"])
        with self._db.read() as tx:
            query = "SELECT stream_id FROM fingerprints WHERE device_id = ? AND device_time_us = ?"
            return int(tx.query(query, EXAMPLE_DEVICE, now_us)[0][0])

    def send_held(self) -> int:
        """Like `send`, but each stage stops with the reading in hand until it is released."""
        self.release()
        if not poll(self._is_idle, _PATIENCE_SEC):  # or the holds would catch that reading
            raise WorkError("the last example reading is still under way: heal the faults first")
        try:
            for stage in STAGE_NAMES:
                self._faults.hold(stage, EXAMPLE_DEVICE)
            return self.send()
        except BaseException:
            self.release()
            raise

    def release(self, stage: str | None = None) -> None:
        """One stage, or all."""
        for injection in self._faults.active():
            if (held := held_stage(injection)) and stage in (None, held):
                self._faults.heal(injection.id)

    def resend(self, stream_id: int) -> dict[str, Any]:
        """Post any stored packet once more, as a modem does that missed the answer. Returns ingest's answer."""
        with self._db.read() as tx:
            found = tx.query(
                "SELECT device_id, device_time_us, measurements FROM packets WHERE stream_id = ?", stream_id
            )
        if not found:
            raise InputError("there is no such packet to send again")
        [(device_id, time_us, measurements)] = found
        return self._post(device_id, time_us, orjson.loads(measurements))

    def _is_idle(self) -> bool:
        with self._db.read() as tx:
            query = "SELECT 1 FROM holders WHERE device_id = ? UNION SELECT 1 FROM waiting WHERE device_id = ?"
            return not tx.query(query, EXAMPLE_DEVICE, EXAMPLE_DEVICE)

    def _post(self, device_id: str, time_us: int, measurements: dict[str, float]) -> dict[str, Any]:
        if not (running := self._deployment.running()):
            raise WorkError("the pipeline is not running")
        packet = {"device_id": device_id, "device_time": format_time(time_us), "measurements": measurements}
        answer = post_until_answered(running.ingest_url, orjson.dumps(packet), _Deadline(), running.token)
        if answer is None or answer.status != 202:
            raise WorkError(f"ingest did not take the packet: {answer.body.decode() if answer else 'no answer'}")
        return dict(answer.json())
