"""Watches a running pipeline from outside: each service's rate, backlog, latency and failures."""

from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, fields

from cinga.heartbeats import Heartbeat, live_heartbeats
from pipeline.contracts.stages import INPUTS, SERVICE_NAMES, group_of
from pipeline.errors import Outage
from pipeline.ledger.tally import Tally, read_tally
from pipeline.ports import Bus, Database, Offsets
from pipeline.times import SECOND_US, SystemClock
from pipeline.worker import Stats

_COUNTERS = [counter.name for counter in fields(Stats)]
_KAFKA_PATIENCE_SEC = 0.5  # the view that shows Kafka to be away must not wait for Kafka


@dataclass
class ServiceView:
    name: str
    workers: int = 0
    rate_per_sec: float = 0
    latency_ms: float | None = None  # a stage's batch, or the observer's whole run
    backlog: int | None = None  # None when the broker cannot be asked
    waits_for: str | None = None
    totals: Counter[str] = field(default_factory=Counter)  # the fields of `Stats`, through restarts

    @property
    def health(self) -> str:
        return "down" if not self.workers else "waiting" if self.waits_for else "up"


@dataclass
class Snapshot:
    tally: Tally
    services: dict[str, ServiceView]


class Monitor:
    def __init__(self, db: Database, bus: Bus) -> None:
        self._db = db
        self._bus = bus
        self._thread = ThreadPoolExecutor(1)
        self._asked: Future[dict[tuple[str, int], Offsets]] | None = None
        self._seen: dict[tuple[str, str, int], Heartbeat] = {}
        self._paces: dict[tuple[str, str, int], tuple[float, float]] = {}  # readings and latency_us, per second
        self._totals = {name: Counter[str]() for name in SERVICE_NAMES}

    def sample(self) -> Snapshot:
        """Raises `Outage` while the database is away."""
        with self._db.read() as tx:
            tally, heartbeats = read_tally(tx), live_heartbeats(tx, SystemClock().now_us())
        for heartbeat in heartbeats:
            self._count(heartbeat)
        views = {
            name: self._view(name, [each for each in heartbeats if each.service == name]) for name in SERVICE_NAMES
        }
        with suppress(Outage, TimeoutError):
            for view in views.values():
                view.backlog = self._backlog(view.name, tally)
        return Snapshot(tally, views)

    def _count(self, heartbeat: Heartbeat) -> None:
        key = _key(heartbeat)
        before = self._seen.get(key)
        if before is not None and before.seen_us >= heartbeat.seen_us:
            return
        rise = {name: heartbeat.report[name] - (before.report[name] if before else 0) for name in _COUNTERS}
        self._totals[heartbeat.service].update(rise)
        self._seen[key] = heartbeat
        if before is not None:
            elapsed_sec = (heartbeat.seen_us - before.seen_us) / SECOND_US
            self._paces[key] = (rise["done"] / elapsed_sec, rise["latency_us"] / elapsed_sec)

    def _view(self, name: str, heartbeats: list[Heartbeat]) -> ServiceView:
        paces = [self._paces.get(_key(heartbeat), (0, 0)) for heartbeat in heartbeats]
        rate, latency_us = sum(pace[0] for pace in paces), sum(pace[1] for pace in paces)
        return ServiceView(
            name,
            workers=len(heartbeats),
            rate_per_sec=rate,
            latency_ms=latency_us / rate / 1000 if rate else None,
            waits_for=next((each.report["waits_for"] for each in heartbeats if each.report["waits_for"]), None),
            totals=self._totals[name].copy(),
        )

    def _backlog(self, service: str, tally: Tally) -> int:
        if service == "ingest":
            return tally.waiting
        if not tally.in_progress:
            return 0
        if self._asked is not None and not self._asked.done():
            raise TimeoutError
        self._asked = self._thread.submit(self._bus.offsets, group_of(service), tuple(INPUTS[service]))
        offsets = self._asked.result(_KAFKA_PATIENCE_SEC)
        return sum(max(end - committed, 0) for committed, end in offsets.values())


def _key(heartbeat: Heartbeat) -> tuple[str, str, int]:
    return heartbeat.service, heartbeat.host, heartbeat.pid
