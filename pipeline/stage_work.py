"""What a stage does to Redis and SQL for a batch of requests, and the events that answer them."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from pipeline.config.versions import ConfigVersions
from pipeline.contracts.events import Error
from pipeline.contracts.stages import BUFFER_MISMATCH, POSITION, STEPS
from pipeline.errors import Outage, StageError
from pipeline.guard import Guard
from pipeline.ledger.holders import lock_open_runs
from pipeline.messages import Announcer
from pipeline.ports import Message, Ports, Row, Slot, Swap, Transaction
from pipeline.runs import Run, buffer_of, ended_slot
from pipeline.sql.statements import delete_by_key
from pipeline.sql.table import Table
from pipeline.stage import Outcome, Reading, Stage
from pipeline.worker import Stats

log = logging.getLogger(__name__)

_SWAP_ROUNDS = 3
_MISMATCH = Error(
    error_code=BUFFER_MISMATCH, error_message="the buffer is missing, unreadable or another stream's", retryable=True
)


@dataclass(slots=True)
class _Job:
    run: Run
    slot: Slot
    reading: Reading | None = None  # kept only for a stage that has to load its state first
    outcome: Outcome | None = None  # stays None if the stage failed, or the run turned out to be over
    advanced: bytes = b""


Answers = dict[Run, Outcome | Error]


def error_of(exception: Exception) -> Error:
    if isinstance(exception, StageError):
        code, text, retryable = exception.code, str(exception), exception.retryable
    else:
        code, text, retryable = "STAGE_EXCEPTION", f"{type(exception).__name__}: {exception}", True
    return Error(error_code=code, error_message=text[:1000], retryable=retryable)


class StageWork:
    def __init__(self, stage: Stage, ports: Ports, stats: Stats) -> None:
        self._stage = stage
        self._ports = ports
        self._stats = stats
        self._position = POSITION[stage.name]
        self._step = STEPS[self._position]
        self._guard = Guard(stage.name)
        self._configs = ConfigVersions(ports.db)
        self._started_us = 0
        self._answers: Answers = {}

    def serve(self, retry_counts: dict[Run, int]) -> list[Message]:
        self._started_us = self._ports.clock.now_us()
        self._answers = {}
        runs = list(retry_counts)
        # A buffer that changed under us is looked at again: by then it is done, over or lost.
        for _ in range(_SWAP_ROUNDS):
            jobs = self._prepare(runs) if runs else []
            if not jobs:
                break
            if self._step.tables:
                self._persist(jobs)
            runs = self._swap(jobs)
        return self._announce(retry_counts)

    def _prepare(self, runs: list[Run]) -> list[_Job]:
        """A reading is let go as soon as it is applied, so that the next one is made in memory that is still cached."""
        jobs = []
        for job, reading in self._read(runs):
            if self._stage.load is None:
                self._apply(job, reading)
            else:
                job.reading = reading
            jobs.append(job)
        return jobs

    def _read(self, runs: list[Run]) -> Iterator[tuple[_Job, Reading]]:
        for run, slot in zip(runs, self._ports.buffers.read([run.device_id for run in runs]), strict=True):
            buffer = buffer_of(run, slot, self._position)
            if buffer is None:
                if slot.fence != ended_slot(run.trace_id).fence:
                    self._answers[run] = _MISMATCH
            elif buffer.state_version > self._position and self._step.leaves:
                self._answers[run] = Outcome()  # done before: only the event is owed
            else:
                try:
                    reading = Reading(buffer, run.trace_id, run.stream_id, self._configs.of(run), self._started_us)
                except (ValueError, LookupError):
                    self._answers[run] = _MISMATCH
                else:
                    yield _Job(run, slot), reading

    def _apply(self, job: _Job, reading: Reading) -> None:
        try:
            outcome = self._stage.apply(reading)
            process_ms = max(self._ports.clock.now_us() - self._started_us, 0) // 1000
            job.advanced = self._guard.advance(job.slot.buffer or b"", outcome, self._started_us, process_ms)
            job.outcome = Outcome({}, outcome.rows, outcome.deletes, outcome.data)
        except Exception as exception:
            self._fail(job, exception)

    def _persist(self, jobs: list[_Job]) -> None:
        """Commit the rows. If the database refuses one, halve the batch until that reading fails alone."""
        try:
            with self._ports.db.write() as tx:
                still_open = lock_open_runs(tx, [job.run for job in jobs])
                held = [job for job in jobs if job.run.trace_id in still_open]
                if self._stage.load is not None and held:
                    readings = [job.reading for job in held if job.reading]
                    for job, reading, state in zip(held, readings, self._stage.load(tx, readings), strict=True):
                        reading.state = state
                        self._apply(job, reading)
                write_rows(tx, [job.outcome for job in held if job.outcome])
        except Outage:
            raise
        except Exception as exception:
            if len(jobs) == 1:
                self._fail(jobs[0], exception)
            else:
                self._persist(jobs[: len(jobs) // 2])
                self._persist(jobs[len(jobs) // 2 :])
        else:
            for job in jobs:
                if job.run.trace_id not in still_open:
                    job.outcome = None

    def _swap(self, jobs: list[_Job]) -> list[Run]:
        """Returns the runs whose buffer was no longer the one that was read."""
        done = [(job, job.outcome) for job in jobs if job.outcome]
        applied = [True] * len(done)
        if done and self._step.leaves:
            swaps = [Swap(job.run.device_id, job.slot, Slot(job.slot.fence, job.advanced)) for job, _ in done]
            applied = self._ports.buffers.swap(swaps)
        conflicts = []
        for (job, outcome), swapped in zip(done, applied, strict=True):
            if swapped:
                self._answers[job.run] = outcome
            else:
                conflicts.append(job.run)
        return conflicts

    def _fail(self, job: _Job, exception: Exception) -> None:
        job.outcome = None
        error = self._answers[job.run] = error_of(exception)
        log.warning("%s failed: %s", self._step.name, error.error_message, extra=job.run._asdict())

    def _announce(self, retry_counts: dict[Run, int]) -> list[Message]:
        now_us = self._ports.clock.now_us()
        elapsed_us = max(now_us - self._started_us, 0)
        announcer, process_ms, step = Announcer(self._step.name, now_us), elapsed_us // 1000, self._step
        messages = []
        for run, answer in self._answers.items():
            data = {"retry_count": retry_counts[run]}
            if isinstance(answer, Outcome):
                self._stats.done += 1
                self._stats.latency_us += elapsed_us
                data |= answer.data or {}
                messages.append(announcer.message(step.success, run, data, None, process_ms))
            elif step.failure:
                self._stats.failed += 1
                messages.append(announcer.message(step.failure, run, data, answer, process_ms))
        return messages


def write_rows(tx: Transaction, outcomes: list[Outcome]) -> None:
    rows: dict[Table, list[Row]] = defaultdict(list)
    deletes: dict[Table, list[Row]] = defaultdict(list)
    for outcome in outcomes:
        for table, row in outcome.rows:
            rows[table].append(row)
        for table, key in outcome.deletes:
            deletes[table].append(key)
    for table, keys in deletes.items():
        tx.execute_each(delete_by_key(table), keys)
    for table, table_rows in rows.items():
        tx.upsert(table, table_rows)
