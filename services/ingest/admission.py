"""Admits waiting readings, one per device at a time: a run in the ledger, then its buffer, then its event."""

from itertools import islice

from pipeline.config.file import Config
from pipeline.contracts.stages import ACCEPTED
from pipeline.ledger.admission import admit, devices_ready, first_buffers
from pipeline.ledger.tally import read_tally
from pipeline.messages import Announcer, Inbox
from pipeline.ports import Message, Ports, Slot, Swap
from pipeline.runs import Run, fenced_run
from pipeline.times import seconds_to_us
from pipeline.worker import Stats
from services.ingest.intake import Arrivals

_GLANCES_PER_SWEEP = 10


class Admission:
    def __init__(self, ports: Ports, config: Config, arrivals: Arrivals, stats: Stats) -> None:
        self._ports = ports
        self._limits = config.ingest
        self._batch_size = config.runner.batch_size
        self._arrivals = arrivals
        self._stats = stats
        self._inbox = Inbox("ingest", ports.bus, self._batch_size, stats)
        self._candidates: dict[str, None] = {}  # devices that may be ready, in the order that they became so
        self._room = True
        self._sweep_due_us = self._glance_due_us = self._requeue_mark = 0
        self._admitted: list[tuple[Run, bytes]] = []  # in the ledger, and not yet announced
        self._resends: list[Run] = []
        self._started_us = 0

    def step(self, wait_sec: float) -> bool:
        if not self._admitted and not self._resends:
            has_batch = self._gather(wait_sec)
            if self._candidates and self._room:
                self._admit()
            elif not self._resends and not has_batch:
                return False
        self._inbox.finish(self._start_runs())
        self._admitted, self._resends = [], []
        return True

    def due_us(self) -> int:
        return self._sweep_due_us

    def close(self) -> None:
        self._inbox.consumer.close()

    def _gather(self, wait_sec: float) -> bool:
        devices, resends = self._arrivals.devices, self._arrivals.resends
        busy = (self._candidates and self._room) or not devices.empty() or not resends.empty()
        has_batch = self._inbox.fill(0 if busy else wait_sec)
        for event in self._inbox.events:
            self._candidates[event.context.device_id] = None
            self._room = True
        self._inbox.events.clear()
        while not devices.empty():
            self._candidates.update(dict.fromkeys(devices.get()))
            self._room = True
        if self._ports.clock.now_us() >= min(self._sweep_due_us, self._glance_due_us):
            self._sweep()
        while not resends.empty() and len(self._resends) < self._batch_size:
            device_id, stream_id = resends.get()
            self._resends.append(Run(f"resend-{stream_id}", device_id, stream_id))
        return has_batch

    def _sweep(self) -> None:
        """Events are the fast path only: this finds what a crash, a lost event or a redrive left waiting.

        A user waits for a redrive, so between sweeps a glance at the tally tells whether there was one.
        """
        now_us, interval_us = self._ports.clock.now_us(), seconds_to_us(self._limits.sweep_sec)
        with self._ports.db.read() as tx:
            tally = read_tally(tx)
            due = now_us >= self._sweep_due_us or tally.requeue_mark != self._requeue_mark
            if due and tally.waiting:
                self._candidates.update(dict.fromkeys(devices_ready(tx)))
        # A long backlog is slow to look through, so it is swept less often, down to a fifth as often.
        interval_us *= min(1 + tally.waiting // 10_000, 5)
        self._glance_due_us = now_us + interval_us // _GLANCES_PER_SWEEP
        if due:
            self._sweep_due_us, self._requeue_mark, self._room = now_us + interval_us, tally.requeue_mark, True

    def _admit(self) -> None:
        self._started_us = self._ports.clock.now_us()
        devices = list(islice(self._candidates, self._batch_size))
        with self._ports.db.write() as tx:
            runs, looked_at = admit(tx, devices, self._limits.max_in_progress, self._started_us)
            buffers = first_buffers(tx, runs, self._elapsed_us() // 1000)
        for device_id in devices[:looked_at]:
            del self._candidates[device_id]
        self._room = looked_at > 0
        self._admitted = [(run, buffers[run.stream_id]) for run in runs]

    def _start_runs(self) -> list[Message]:
        if self._admitted:
            self._create_buffers()
        announcer, elapsed_us = Announcer("ingest", self._ports.clock.now_us()), self._elapsed_us()
        self._stats.done += len(self._admitted)
        self._stats.latency_us += len(self._admitted) * elapsed_us
        return [
            *(announcer.message(ACCEPTED, run, {}, None, elapsed_us // 1000) for run, _ in self._admitted),
            *(announcer.message(ACCEPTED, run, {"resend": True}, None, 0) for run in self._resends),
        ]

    def _create_buffers(self) -> None:
        """A slot that this run or a later one has touched is left alone. The observer mends a missing buffer."""
        slots = self._ports.buffers.read([run.device_id for run, _ in self._admitted])
        swaps = [
            Swap(run.device_id, slot, Slot(run.trace_id.encode(), buffer))
            for (run, buffer), slot in zip(self._admitted, slots, strict=True)
            if fenced_run(slot) < run.trace_id
        ]
        if swaps:
            self._ports.buffers.swap(swaps)

    def _elapsed_us(self) -> int:
        return max(self._ports.clock.now_us() - self._started_us, 0)
