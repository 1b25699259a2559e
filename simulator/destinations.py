"""Where a replay sends its rows: to services in this process, or to a running pipeline."""

import time
from collections.abc import Callable, Sequence
from typing import Protocol

import orjson

from pipeline.config.file import IngestSettings
from pipeline.errors import WorkError
from pipeline.ledger.intake import known_streams, store
from pipeline.packet import Packet, Reject
from pipeline.ports import Database
from pipeline.times import SystemClock, format_time
from simulator.fleet.client import IngestClient
from simulator.local import LocalPipeline


class Destination(Protocol):
    db: Database
    batch_rows: int

    def deliver(self, packets: Sequence[Packet], rejects: Sequence[Reject]) -> set[int]:
        """Returns the packets' streams, once each of them has completed or failed for good."""


class InProcess:
    """The eight services, stepped in this process."""

    batch_rows = 2_000

    def __init__(self, pipeline: LocalPipeline) -> None:
        self.db = pipeline.ports.db
        self._pipeline = pipeline

    def deliver(self, packets: Sequence[Packet], rejects: Sequence[Reject]) -> set[int]:
        with self._pipeline.one_commit():
            verdicts = self._pipeline.accept([*packets, *rejects])
            self._pipeline.drain()
        return {verdict.stream_id for verdict in verdicts[: len(packets)]}


class OverHttp:
    """A running pipeline, whose ledger shows when the work is done."""

    batch_rows = 500

    def __init__(
        self, db: Database, client: IngestClient, is_running: Callable[[], bool], wait_for: Callable[[set[int]], None]
    ) -> None:
        self.db = db
        self._client = client
        self._is_running = is_running
        self._wait_for = wait_for

    def deliver(self, packets: Sequence[Packet], rejects: Sequence[Reject]) -> set[int]:
        if rejects:  # a log's bad row is no packet, and ingest could not say what is wrong with it
            with self.db.write() as tx:
                store(tx, rejects, IngestSettings(), SystemClock().now_us())
        if not packets:
            return set()
        answer = self._client.post_until_answered(orjson.dumps([_as_sent(packet) for packet in packets]), self)
        if answer and (answer.status != 202 or answer.json()["rejected"]):
            raise WorkError(f"ingest answered {answer.status}: {answer.body[:200].decode(errors='replace').strip()}")
        with self.db.read() as tx:
            streams = set(known_streams(tx, packets).values())
        if not streams:
            raise WorkError("ingest stores its packets in another database: pass that one as --db")
        self._wait_for(streams)
        return streams

    def wait(self, timeout_sec: float) -> bool:
        """Never asks the client to stop: where waiting is in vain, it raises."""
        if not self._is_running():
            raise WorkError("the pipeline stopped before the replay was done; replay the file again to finish")
        time.sleep(timeout_sec)
        return False


def _as_sent(packet: Packet) -> dict[str, object]:
    return {
        "device_id": packet.device_id,
        "device_time": format_time(packet.device_time_us),
        "measurements": orjson.Fragment(packet.measurements),
    }
