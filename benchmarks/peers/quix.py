"""The pipeline in Quix Streams, twice. It runs in Quix's own environment.

Tuned: Quix consumes raw bytes, checkpoints and commits. All the work is done in a sink, by Cinga's own batched
workers, adapters and producer, so that this peer gains from every improvement of them.

Idiomatic: each stage is a function per message, with `to_topic` for its event and a batching sink for its rows.
Admission and the observer's endings are SQL transactions, so they stay in sinks, as in the tuned version.
"""

import gc
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

from quixstreams import Application
from quixstreams.models.serializers import JSONDeserializer, JSONSerializer
from quixstreams.sinks import BaseSink

from pipeline.config.file import Config
from pipeline.config.versions import ConfigVersions
from pipeline.contracts.events import Event, event_decoder
from pipeline.contracts.stages import INPUTS, POSITION, STEPS, group_of, topic_of
from pipeline.guard import Guard
from pipeline.messages import Announcer, run_of
from pipeline.ports import Bus, Database, Message, Ports, Slot, Swap
from pipeline.runs import buffer_of
from pipeline.stage import Outcome, Reading
from pipeline.stage_work import write_rows
from services.registry import load_stage
from simulator.wiring import build_service

_TIMER_SEC = 0.25
_ROWS_COMMIT_INTERVAL_SEC = 1.0  # Quix's default of 5 s would leave rows unwritten long after the clock has stopped


class _SinkInput:
    """The bus and the consumer of a worker whose input is what Quix has put in its sink."""

    def __init__(self, bus: Bus) -> None:
        self.messages: list[Message] = []
        self.publish, self.offsets = bus.publish, bus.offsets

    def consumer(self, group: str, topics: Sequence[str]) -> "_SinkInput":
        return self

    def poll(self, limit: int, wait_sec: float) -> list[Message]:
        taken, self.messages[:limit] = self.messages[:limit], []
        return taken

    def commit(self) -> None:
        """Quix commits when the sink has flushed."""

    def assignment(self) -> int:
        return 0

    def owns(self, key: bytes) -> bool:
        return True


class WorkerSink(BaseSink):  # type: ignore[misc]
    """One batch for all partitions, where `BatchingSink` would make a transaction for each."""

    def __init__(self, service: str, ports: Ports, config: Config) -> None:
        super().__init__()
        self._input: Any = _SinkInput(ports.bus)
        self._worker = build_service(service, lambda: replace(ports, bus=self._input), config).workers[0]
        self._batch: list[Message] = []
        self._working = threading.Lock()
        if self._worker.due_us() is not None:
            threading.Thread(target=self._run_timers, daemon=True).start()

    def add(
        self, value: bytes, key: bytes, timestamp: int, headers: Any, topic: str, partition: int, offset: int
    ) -> None:
        self._batch.append(tuple.__new__(Message, (topic, key, value, ())))

    def flush(self) -> None:
        batch, self._batch = self._batch, []
        self._work(batch)

    def _work(self, batch: list[Message]) -> None:
        with self._working:
            self._input.messages = batch
            while self._worker.step(0):
                pass

    def _run_timers(self) -> None:
        """Quix flushes no sink while nothing arrives."""
        while True:
            time.sleep(_TIMER_SEC)
            self._work([])


class Done(NamedTuple):
    device_id: str
    outcome: Outcome
    event: bytes


class RowSink(BaseSink):  # type: ignore[misc]
    def __init__(self, db: Database) -> None:
        super().__init__()
        self._db = db
        self.pending: dict[str, Outcome] = {}  # by device

    def add(
        self, value: Done, key: bytes, timestamp: int, headers: Any, topic: str, partition: int, offset: int
    ) -> None:
        self.pending[value.device_id] = value.outcome

    def flush(self) -> None:
        with self._db.write() as tx:
            write_rows(tx, list(self.pending.values()))
        self.pending = {}


class StageFunction:
    """One message's work. It has no path for failures and no fence in SQL, which is to its advantage."""

    def __init__(self, service: str, ports: Ports) -> None:
        self.sink = RowSink(ports.db)
        self._ports = ports
        self._stage = load_stage(service)
        self._position = POSITION[service]
        self._guard = Guard(service)
        self._configs = ConfigVersions(ports.db)

    def apply(self, event: Event) -> Done:
        ports, run, step = self._ports, run_of(event), STEPS[self._position]
        now_us = ports.clock.now_us()
        [slot] = ports.buffers.read([run.device_id])
        buffer = buffer_of(run, slot, self._position)
        assert buffer and slot.buffer
        reading = Reading(buffer, run.trace_id, run.stream_id, self._configs.of(run), now_us)
        if run.device_id in self.sink.pending:
            self.sink.flush()  # this reading builds on the rows of the one before
        if self._stage.load:
            with ports.db.read() as tx:
                [reading.state] = self._stage.load(tx, [reading])
        outcome = self._stage.apply(reading)
        advanced = self._guard.advance(slot.buffer, outcome, now_us, 0)
        if step.leaves:
            ports.buffers.swap([Swap(run.device_id, slot, Slot(slot.fence, advanced))])
        data = {"retry_count": 0, **(outcome.data or {})}
        return Done(
            run.device_id, outcome, Announcer(step.name, now_us).message(step.success, run, data, None, 0).value
        )


def _application(service: str, servers: str, commit_interval_sec: float, **tuning: Any) -> Any:
    return Application(
        servers,
        consumer_group=group_of(service),
        auto_offset_reset="earliest",
        auto_create_topics=False,
        commit_interval=commit_interval_sec,
        loglevel="WARNING",
        **tuning,
    )


def run_tuned(service: str, ports: Ports, servers: str, commit_interval_sec: float) -> None:
    config = Config()
    full_batch = config.runner.batch_size * (len(STEPS) if service == "observer" else 1)
    app = _application(
        service,
        servers,
        commit_interval_sec,
        commit_every=full_batch,  # it need not sit out the interval
        consumer_poll_timeout=commit_interval_sec / 2,  # a checkpoint is only noticed when the poll returns
        broker_availability_timeout=0,
        consumer_extra_config={"fetch.queue.backoff.ms": 10, "socket.nagle.disable": True},
    )
    sink = WorkerSink(service, ports, config)
    for topic in INPUTS[service]:
        app.dataframe(app.topic(topic, value_deserializer="bytes")).sink(sink)
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)  # as in Cinga's processes
    app.run()


def run_idiomatic(service: str, ports: Ports, servers: str) -> None:
    app, function = _application(service, servers, _ROWS_COMMIT_INTERVAL_SEC), StageFunction(service, ports)
    step = STEPS[POSITION[service]]
    output = app.topic(topic_of(step.success), value_serializer=JSONSerializer(dumps=attrgetter("event")))
    for topic, event in INPUTS[service].items():
        parser = JSONDeserializer(loads=event_decoder(event))
        stream = app.dataframe(app.topic(topic, value_deserializer=parser)).apply(function.apply).to_topic(output)
        if step.tables:
            stream.sink(function.sink)
    app.run()
