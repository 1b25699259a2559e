"""Stores what devices send. Requests that arrive together share one commit, and none is answered before it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from pipeline.config.file import IngestSettings
from pipeline.config.versions import ConfigVersions
from pipeline.errors import Outage
from pipeline.ledger.intake import Fate, Verdict, store
from pipeline.ledger.tally import read_tally
from pipeline.packet import Packet, Reject
from pipeline.ports import Clock, Database
from pipeline.worker import Stats
from services.ingest.parsing import TooLarge, ZoneOf, parse_body

_GROUP_BYTES = 1024 * 1024
_FULL = "the backlog is full"


class Reply(NamedTuple):
    status: int
    body: dict[str, Any]


class Request(NamedTuple):
    body: bytes
    json_lines: bool
    reply: Callable[[Reply], None]


@dataclass
class Arrivals:
    """What intake hands to admission. It is only a short cut: the ledger has it all."""

    devices: SimpleQueue[list[str]] = field(default_factory=SimpleQueue)
    resends: SimpleQueue[tuple[str, int]] = field(default_factory=SimpleQueue)


class Intake:
    def __init__(self, db: Database, clock: Clock, limits: IngestSettings, arrivals: Arrivals, stats: Stats) -> None:
        self.requests: SimpleQueue[Request] = SimpleQueue()
        self._db = db
        self._clock = clock
        self._limits = limits
        self._arrivals = arrivals
        self._stats = stats
        self._configs = ConfigVersions(db)
        self._was_full = False

    def step(self, wait_sec: float) -> bool:
        try:
            taken = [self.requests.get(block=wait_sec > 0, timeout=wait_sec or None)]
        except Empty:
            return False
        taken_bytes = len(taken[0].body)
        while taken_bytes < _GROUP_BYTES and not self.requests.empty():
            taken.append(self.requests.get())
            taken_bytes += len(taken[-1].body)
        try:
            replies = self._serve(taken)
        except Outage as outage:
            replies = [_unavailable(f"the database is away: {outage}")] * len(taken)
        for request, reply in zip(taken, replies, strict=True):
            request.reply(reply)
        return True

    def due_us(self) -> None:
        """Intake has no timers."""

    def close(self) -> None:
        """Intake holds nothing of its own."""

    def zones(self) -> ZoneOf:
        """Devices' time zones under the present settings, which are read only if a time lacks its offset."""
        newest = cache(self._configs.newest)

        def zone_of(device_id: str) -> tzinfo:
            return newest().for_device(device_id).zone

        return zone_of

    def accept(self, items: Sequence[Packet | Reject]) -> list[Verdict]:
        with self._db.write() as tx:
            verdicts = store(tx, items, self._limits, self._clock.now_us())
        devices = []
        for item, (fate, stream_id) in zip(items, verdicts, strict=True):
            if isinstance(item, Reject):
                self._stats.failed += 1
            elif fate is Fate.ACCEPTED:
                devices.append(item.device_id)
            elif fate is Fate.DEFERRED:
                self._was_full = True
            elif self._arrivals.resends.qsize() < self._limits.max_waiting:
                self._arrivals.resends.put((item.device_id, stream_id))
        if devices and self._arrivals.devices.qsize() < self._limits.max_waiting:
            self._arrivals.devices.put(devices)
        return verdicts

    def _serve(self, requests: list[Request]) -> list[Reply]:
        if self._still_full():
            return [_unavailable(_FULL)] * len(requests)
        now_us, zone_of = self._clock.now_us(), self.zones()
        parsed: list[list[Packet | Reject] | Reply] = []
        for request in requests:
            try:
                parsed.append(parse_body(request.body, request.json_lines, now_us, zone_of))
            except TooLarge as error:
                parsed.append(Reply(413, {"error": str(error)}))
        verdicts = iter(self.accept([item for items in parsed if isinstance(items, list) for item in items]))
        return [
            _receipt(items, [next(verdicts).fate for _ in items]) if isinstance(items, list) else items
            for items in parsed
        ]

    def _still_full(self) -> bool:
        """Under overload, refusing before parsing leaves the processor to the work that drains the backlog."""
        if self._was_full:
            with self._db.read() as tx:
                self._was_full = read_tally(tx).waiting > self._limits.max_waiting * 0.9
        return self._was_full


def _unavailable(reason: str) -> Reply:
    return Reply(503, {"error": reason})


def _receipt(items: list[Packet | Reject], fates: list[Fate]) -> Reply:
    if Fate.DEFERRED in fates:
        return _unavailable(_FULL)  # the packets that found room are stored, and come again as duplicates
    rejected = [{"index": index, "reason": item.reason} for index, item in enumerate(items) if isinstance(item, Reject)]
    body = {"accepted": fates.count(Fate.ACCEPTED), "duplicate": fates.count(Fate.DUPLICATE), "rejected": rejected}
    return Reply(400 if len(rejected) == len(items) else 202, body)
