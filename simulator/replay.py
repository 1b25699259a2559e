"""Sends a file's rows through the pipeline a batch at a time, and accounts for each of them.

Nothing is remembered between replays. A row that is sent again is a duplicate to ingest, and that makes a replay safe
to interrupt and to repeat.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.ledger.requeue import failed_streams
from pipeline.ledger.tally import read_tally
from pipeline.packet import Packet, Reject
from pipeline.times import SystemClock
from services.ingest.parsing import ZoneOf, parse_line
from services.window.report import mark_silent
from simulator.destinations import Destination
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
