"""All eight services in one thread, with the bus and the buffers in memory, for replays and offline commands."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from pipeline.buffers.memory import MemoryBuffers
from pipeline.bus.memory import MemoryBus
from pipeline.config.file import Config
from pipeline.contracts.stages import SERVICE_NAMES
from pipeline.ledger.intake import Fate, Verdict
from pipeline.ledger.tally import Tally, read_tally
from pipeline.packet import Packet, Reject
from pipeline.ports import Database, Ports
from pipeline.sql.sqlite import SqliteDatabase
from pipeline.stage import Stage
from services.ingest.parsing import parse_packet
from simulator.clocks import SkippingClock, VirtualClock
from simulator.recording import Recording, recorded
from simulator.wiring import build_service


class LocalPipeline:
    """It runs under the newest metering settings in the database: see `pipeline.config.versions.register`."""

    def __init__(
        self,
        db: Database,
        config: Config,
        clock: VirtualClock | SkippingClock,
        recording: Recording | None = None,
        stand_ins: Sequence[Stage] = (),
    ) -> None:
        self.ports = Ports(MemoryBus(partitions=1), MemoryBuffers(), db, clock)
        self.clock = clock
        services = [
            build_service(name, partial(recorded, self.ports, recording, name), config, stand_ins)
            for name in SERVICE_NAMES
        ]
        assert services[0].intake
        self.intake = services[0].intake
        self._workers = [worker for service in services for worker in service.workers if worker is not self.intake]

    def parse(self, packets: Sequence[Any]) -> list[Packet | Reject]:
        """Validate decoded JSON packets as ingest does."""
        now_us, zone_of = self.clock.now_us(), self.intake.zones()
        return [parse_packet(packet, now_us, zone_of) for packet in packets]

    def accept(self, items: Sequence[Packet | Reject]) -> list[Verdict]:
        """Hand packets to ingest. When a backlog is full, drain it and send the rest again, as a device would."""
        verdicts = self.intake.accept(items)
        while deferred := [index for index, verdict in enumerate(verdicts) if verdict.fate is Fate.DEFERRED]:
            self.drain()
            for index, verdict in zip(deferred, self.intake.accept([items[index] for index in deferred]), strict=True):
                verdicts[index] = verdict
        return verdicts

    def work(self) -> None:
        """Step the services until none has anything to do at this moment."""
        steps = [worker.step for worker in self._workers]
        while any([step(0) for step in steps]):  # noqa: C419 - every worker gets its turn in each round
            pass

    def drain(self) -> Tally:
        """Work, and skip the waits, until every reading has completed or failed for good."""
        while True:
            self.work()
            with self.ports.db.read() as tx:
                tally = read_tally(tx)
            if not tally.unfinished:
                return tally
            self.clock.skip_to(min(due_us for worker in self._workers if (due_us := worker.due_us()) is not None))

    def one_commit(self) -> AbstractContextManager[None]:
        """On SQLite, the work inside commits together. For work that can start again from its source."""
        db = self.ports.db
        return db.grouped() if isinstance(db, SqliteDatabase) else nullcontext()

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
