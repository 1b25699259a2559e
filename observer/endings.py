"""Ends runs: commit the ending, delete the buffer, log the cleanup and release the device, publish.

Each step can be repeated, and whichever observer holds the device next takes over from the ledger. The events go
through an outbox that commits with the release, so a crash before they are published cannot lose them.
"""

import logging
from collections.abc import Iterator, Sequence

import orjson

from observer.lifecycle import Lifecycle
from pipeline.config.file import Config
from pipeline.contracts.buffer import buffer_key
from pipeline.contracts.events import Error
from pipeline.contracts.stages import CLEANUP, ESCALATED, REPLACED
from pipeline.ledger.holders import mark_endings
from pipeline.ledger.release import Ending, parse_ending, release
from pipeline.messages import Announcer
from pipeline.ports import Message, Ports, Row, Swap, Transaction
from pipeline.runs import Run, ended_slot, fenced_run
from pipeline.sql.schema import EVENT_LOG, OUTBOX, RUNS, TRACES
from pipeline.worker import Stats

log = logging.getLogger(__name__)

Farewell = tuple[Run, Ending, str]  # with the cleanup's result


class Endings:
    def __init__(self, ports: Ports, config: Config, stats: Stats) -> None:
        self._ports = ports
        self._settings = config.observer
        self._keep_traces = config.retention.traces > 0
        self._stats = stats
        self._deleted: dict[Run, bytes] = {}  # the last buffers, kept through an outage
        self._unpublished: dict[str, list[Farewell]] = {}  # by outbox id
        self._published: list[Row] = []

    def end(self, lifecycles: Sequence[Lifecycle]) -> None:
        with self._ports.db.write() as tx:
            mark_endings(tx, [(each.run, each.ending.to_json()) for each in lifecycles if each.ending])
        self._delete_buffers([lifecycle.run for lifecycle in lifecycles])
        now_us = self._ports.clock.now_us()
        with self._ports.db.write() as tx:
            endings = release(tx, [lifecycle.run for lifecycle in lifecycles], now_us)
            released = [lifecycle for lifecycle in lifecycles if lifecycle.run in endings]
            farewells = [(run, ending, self._cleanup_result(run)) for run, ending in endings.items()]
            self._record(tx, released, endings, now_us)
            if farewells:
                outbox_id = farewells[0][0].trace_id
                stored = orjson.dumps([(*run, ending.to_json(), result) for run, ending, result in farewells])
                tx.insert(OUTBOX, [(outbox_id, now_us, stored)])
            tx.execute_each("DELETE FROM outbox WHERE id = ?", self._published)
        self._published, self._deleted = [], {}
        if farewells:
            self._unpublished[outbox_id] = farewells
        self._count(released, endings, now_us)

    def publish(self) -> None:
        if self._unpublished:
            announcer = Announcer("observer", self._ports.clock.now_us())
            farewells = [farewell for batch in self._unpublished.values() for farewell in batch]
            self._ports.bus.publish([message for each in farewells for message in self._messages(announcer, *each)])
            self._published += [(outbox_id,) for outbox_id in self._unpublished]
            self._unpublished = {}

    def clear_outbox(self) -> None:
        if self._published:
            with self._ports.db.write() as tx:
                tx.execute_each("DELETE FROM outbox WHERE id = ?", self._published)
            self._published = []

    def adopt_outbox(self, tx: Transaction, before_us: int) -> None:
        """Take over what an observer committed and did not live to publish."""
        for outbox_id, stored in tx.query(
            "SELECT id, endings FROM outbox WHERE created_us <= ? ORDER BY id", before_us
        ):
            if (outbox_id,) not in self._published:
                self._unpublished[outbox_id] = [
                    (Run(*run), parse_ending(ending), result) for *run, ending, result in orjson.loads(stored)
                ]

    def _delete_buffers(self, runs: list[Run]) -> None:
        """A slot that a later run has taken is not ours to clean. One that changes under us is read again."""
        while runs:
            slots = self._ports.buffers.read([run.device_id for run in runs])
            ours = [(run, slot) for run, slot in zip(runs, slots, strict=True) if fenced_run(slot) <= run.trace_id]
            self._deleted.update((run, slot.buffer) for run, slot in ours if slot.buffer is not None)
            swaps = [Swap(run.device_id, slot, ended_slot(run.trace_id)) for run, slot in ours]
            applied = self._ports.buffers.swap(swaps) if swaps else []
            runs = [run for (run, _), swapped in zip(ours, applied, strict=True) if not swapped]

    def _cleanup_result(self, run: Run) -> str:
        return "deleted" if run in self._deleted else "not_found"

    def _record(self, tx: Transaction, lifecycles: list[Lifecycle], endings: dict[Run, Ending], now_us: int) -> None:
        runs: list[Row] = []
        entries: list[Row] = []
        traces: list[Row] = []
        for lifecycle in lifecycles:
            run, ending = lifecycle.run, endings[lifecycle.run]
            status, result = ending.status, self._cleanup_result(run)
            failed_stage = ending.stage if status == "permanent_failed" else None
            runs.append((*run, lifecycle.admitted_us, now_us, status, failed_stage, sum(lifecycle.retries.values())))
            cause = (ending.stage, ending.retry_count or 0, self._settings.max_retry, ending.error_code)
            if status == "permanent_failed":
                entries.append((*run, ESCALATED, now_us, status, None, *cause, ending.error_message))
            event = REPLACED if status == "replaced" else CLEANUP
            entries.append((*run, event, now_us, status, result, *cause, None))
            if self._keep_traces:
                traces.append((run.trace_id, lifecycle.timeline_json().decode(), self._deleted.get(run)))
        tx.insert(RUNS, runs)
        tx.insert(EVENT_LOG, entries)
        tx.insert(TRACES, traces)

    def _count(self, lifecycles: list[Lifecycle], endings: dict[Run, Ending], now_us: int) -> None:
        for lifecycle in lifecycles:
            ending = endings[lifecycle.run]
            if ending.status == "completed":
                self._stats.done += 1
                self._stats.latency_us += now_us - lifecycle.admitted_us
            else:
                self._stats.failed += ending.status == "permanent_failed"
                log.warning("run ended %s at %s", ending.status, ending.stage, extra=lifecycle.run._asdict())

    def _messages(self, announcer: Announcer, run: Run, ending: Ending, cleanup_result: str) -> Iterator[Message]:
        if ending.successor is not None:
            replaced = {
                "old_stream_id": run.stream_id,
                "new_stream_id": ending.successor,
                "old_status": "in_progress",
                "stale_timeout_sec": self._settings.stale_timeout_sec,
                "reason": "stuck_previous_stream",
            }
            yield announcer.message(REPLACED, run._replace(stream_id=ending.successor), replaced)
            return
        if ending.error_code is not None:
            escalated = {
                "failed_stage": ending.stage,
                "retry_count": ending.retry_count,
                "max_retry": self._settings.max_retry,
                "status": ending.status,
            }
            error = Error(error_code=ending.error_code, error_message=ending.error_message or "", retryable=False)
            yield announcer.message(ESCALATED, run, escalated, error)
        cleanup = {
            "terminal_status": ending.status,
            "buffer_key": buffer_key(run.device_id),
            "cleanup_result": cleanup_result,
        }
        yield announcer.message(CLEANUP, run, cleanup)
