"""Sends a file's rows through the pipeline a batch at a time, and accounts for each of them.

Nothing is remembered between replays. A row that is sent again is a duplicate to ingest, and that makes a replay safe
to interrupt and to repeat.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import orjson

from pipeline.config.file import IngestSettings
from pipeline.errors import WorkError
from pipeline.ledger.intake import known_streams, store
from pipeline.ledger.requeue import failed_streams
from pipeline.ledger.tally import read_tally
from pipeline.packet import Packet, Reject
from pipeline.ports import Database
from pipeline.times import SystemClock, format_time
from services.ingest.parsing import ZoneOf, parse_line
from services.window.report import mark_silent
from simulator.fleet.client import IngestClient
from simulator.local import LocalPipeline
from simulator.logs.source import Entry, to_bytes

_BATCH_CHARS = 2_000_000


@dataclass
class Account:
    """Each row is accepted, a duplicate, rejected or empty."""

    accepted: int = 0
    duplicate: int = 0
    rejected: int = 0
    empty: int = 0
    completed: int = 0  # of the accepted
    failed_streams: set[int] = field(default_factory=set)  # of the duplicates too

    @property
    def rows(self) -> int:
        return self.accepted + self.duplicate + self.rejected + self.empty

    def counts(self) -> dict[str, int]:
        names = ("rows", "accepted", "duplicate", "rejected", "empty", "completed")
        return {name: getattr(self, name) for name in names} | {"failed": len(self.failed_streams)}


class Progress(NamedTuple):
    line: int
    reject_reasons: list[str]  # since the last progress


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


def replay(entries: Iterable[Entry], destination: Destination, zone_of: ZoneOf, account: Account) -> Iterator[Progress]:
    """Yields after each batch, when `account` has all that is stored so far."""
    clock, devices = SystemClock(), set[str]()
    for batch in _batches(entries, destination.batch_rows):
        packets, rejects = _judge(batch, clock.now_us(), zone_of)
        with destination.db.read() as tx:
            newest_before = read_tally(tx).accepted
        streams = destination.deliver(packets, rejects)
        with destination.db.read() as tx:
            failed = streams.intersection(failed_streams(tx))
        new = {stream_id for stream_id in streams if stream_id > newest_before}
        account.accepted += len(new)
        account.duplicate += len(packets) - len(new)
        account.rejected += len(rejects)
        account.empty += len(batch) - len(packets) - len(rejects)
        account.completed += len(new - failed)
        account.failed_streams |= failed
        devices.update(packet.device_id for packet in packets)
        yield Progress(batch[-1].line, [reject.reason for reject in rejects])
    with destination.db.write() as tx:
        mark_silent(tx, sorted(devices), clock.now_us())


def _judge(batch: list[Entry], now_us: int, zone_of: ZoneOf) -> tuple[list[Packet], list[Reject]]:
    """By ingest's own rules, but here, where the line is known."""
    packets, rejects = [], []
    for line, text, sent, problem in batch:
        if sent is not None:
            parsed = parse_line(sent, now_us, zone_of)
            if isinstance(parsed, Packet):
                packets.append(parsed)
                continue
            problem = parsed.reason
        if problem:
            rejects.append(Reject(f"line {line}: {problem}", to_bytes(text)))
    return packets, rejects


def _batches(entries: Iterable[Entry], rows: int) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    chars = 0
    for entry in entries:
        batch.append(entry)
        chars += len(entry.packet or "") + len(entry.text)
        if len(batch) >= rows or chars >= _BATCH_CHARS:
            yield batch
            batch, chars = [], 0
    if batch:
        yield batch
