"""The observer's worker: feeds events and time to the lifecycles, then does what they owe.

What is owed stays in memory until it is done, so an outage only delays it. What must outlive a crash is committed
before the offsets are, and every open run can be adopted from the ledger.
"""

from collections.abc import Sequence
from contextlib import suppress

from observer.endings import Endings
from observer.lifecycle import Lifecycle
from observer.pace import Pace
from observer.retries import Retries
from observer.retry_queue import RetryQueue
from pipeline.config.file import Config
from pipeline.contracts.events import Event
from pipeline.contracts.stages import ACCEPTED, DUPLICATE, STAGE_NAMES
from pipeline.errors import Outage
from pipeline.ledger.holders import Holder, all_holders, holders_of, mark_setbacks, newer_waiting, save_lifecycles
from pipeline.messages import Announcer, Inbox, run_of
from pipeline.ports import Message, Ports
from pipeline.runs import Run
from pipeline.stage import Stage
from pipeline.times import seconds_to_us
from pipeline.worker import Stats

_TICKS_PER_STAGE_TIMEOUT = 30
_TICKS_PER_SWEEP = 5
_MAX_SAVES_PER_TICK = 100
_TICKS_BEFORE_ASKING = 2


class Observer:
    def __init__(self, ports: Ports, config: Config, stages: Sequence[Stage], stats: Stats) -> None:
        self._ports = ports
        self._settings = config.observer
        self._stats = stats
        # It hears seven events of each reading.
        self._inbox = Inbox("observer", ports.bus, config.runner.batch_size * 7, stats)
        self._pace = Pace(ports.bus)
        self._retries = Retries(ports, config.observer, stages)
        self._endings = Endings(ports, config, stats)
        self._tick_us = seconds_to_us(config.observer.stage_timeout_sec / _TICKS_PER_STAGE_TIMEOUT)
        self._ticked_us = ports.clock.now_us()
        self._sweep_due_us = 0
        self._assignment: int | None = None
        self._assigned_us = 0
        self._lifecycles: dict[Run, Lifecycle] = {}
        # What is owed
        self._to_save: dict[Run, Lifecycle] = {}
        self._to_end: dict[Run, Lifecycle] = {}
        self._to_retry = RetryQueue()
        self._to_publish: list[Message] = []

    def step(self, wait_sec: float) -> bool:
        has_batch = self._inbox.fill(0 if self._to_end or self._to_save else wait_sec)
        now_us = self._ports.clock.now_us()
        if self._assignment != self._inbox.consumer.assignment():
            self._start_over()
        if self._inbox.events:
            self._hear(self._inbox.events, now_us)
            self._inbox.events = []
        worked = self._settle()
        if now_us >= self._sweep_due_us:
            self._sweep(now_us)
        if now_us >= self._ticked_us + self._tick_us:
            self._tick(now_us)
            worked |= self._settle()
        return has_batch or worked

    def due_us(self) -> int:
        if self._to_end or self._to_save:
            return 0
        tick_us = self._ticked_us + self._tick_us if self._lifecycles else self._sweep_due_us
        return self._to_retry.next_us(min(self._sweep_due_us, tick_us))

    def close(self) -> None:
        with suppress(Outage):
            self._endings.clear_outbox()
        self._inbox.consumer.close()

    def _start_over(self) -> None:
        """Another observer may have had these devices meanwhile, so the ledger knows better than memory does."""
        self._assignment, self._assigned_us = self._inbox.consumer.assignment(), self._ports.clock.now_us()
        self._lifecycles, self._to_save, self._to_end, self._to_retry = {}, {}, {}, RetryQueue()
        self._sweep_due_us = 0

    def _adopt(self, holder: Holder, now_us: int, first_wait_us: int = 0) -> None:
        lifecycle = Lifecycle(holder, self._settings, now_us, first_wait_us)
        if not self._lifecycles:
            self._ticked_us = max(self._ticked_us, now_us - self._tick_us)  # idle time is no pause
        self._lifecycles[holder.run] = lifecycle
        self._note_debts(lifecycle)

    def _note_debts(self, lifecycle: Lifecycle) -> None:
        if lifecycle.ending:
            self._to_end[lifecycle.run] = lifecycle
        elif lifecycle.retry:
            self._to_save[lifecycle.run] = lifecycle
            self._to_retry.add(lifecycle, lifecycle.retry.due_us)

    def _drop(self, run: Run) -> None:
        for runs in (self._lifecycles, self._to_save, self._to_end):
            runs.pop(run, None)

    def _hear(self, events: list[Event], now_us: int) -> None:
        """An event counts only if its run holds the device."""
        runs = [run_of(event) for event in events]
        if unknown := {run.device_id: None for run in runs if run not in self._lifecycles}:
            with self._ports.db.read() as tx:
                holders = holders_of(tx, unknown)
            heard = set(runs)
            for holder in holders:
                if holder.run in heard and holder.run not in self._lifecycles:
                    self._adopt(holder, now_us)
        for run, event in zip(runs, events, strict=True):
            lifecycle = self._lifecycles.get(run)
            if event.event == ACCEPTED:
                if event.data.get("resend") or (lifecycle and lifecycle.accepted):
                    self._answer_duplicate(run, now_us)
                    continue
                if lifecycle:
                    lifecycle.accepted = True
            if lifecycle:
                lifecycle.hear(event, now_us)
                if lifecycle.ending or lifecycle.retry:
                    self._note_debts(lifecycle)

    def _answer_duplicate(self, run: Run, now_us: int) -> None:
        data = {"existing_stream_id": run.stream_id, "incoming_stream_id": run.stream_id}
        message = Announcer("observer", now_us).message(DUPLICATE, run, {**data, "action": "keep_existing_buffer"})
        self._to_publish.append(message)

    def _settle(self) -> bool:
        """Do what is owed, then commit the offsets. True if anything was."""
        worked = bool(self._to_save or self._to_end)
        if self._to_save:
            with self._ports.db.write() as tx:
                save_lifecycles(tx, [(run, lifecycle.to_json()) for run, lifecycle in self._to_save.items()])
                mark_setbacks(tx, [run for run, lifecycle in self._to_save.items() if lifecycle.retry])
            for lifecycle in self._to_save.values():
                lifecycle.unsaved = False
            self._to_save = {}
        if self._to_end:
            self._endings.end(list(self._to_end.values()))
            for run in list(self._to_end):
                self._drop(run)
        self._endings.publish()
        worked |= self._send_due_retries()
        self._inbox.finish(self._to_publish)
        self._to_publish = []
        return worked

    def _send_due_retries(self) -> bool:
        due = self._to_retry.due(self._ports.clock.now_us(), lambda each: self._lifecycles.get(each.run) is each)
        if due:
            for run in self._retries.send(due):
                self._drop(run)
            self._stats.retries += sum(each.retry is None for each in due)
        return bool(due)

    def _sweep(self, now_us: int) -> None:
        """Adopt the open runs that no event has told of, and forget those that another observer has ended."""
        with self._ports.db.read() as tx:
            holders = {holder.run: holder for holder in all_holders(tx)}
            self._endings.adopt_outbox(tx, now_us - _TICKS_PER_SWEEP * self._tick_us)
        for run in [run for run in self._lifecycles if run not in holders]:
            self._drop(run)
        for run, holder in holders.items():
            if run not in self._lifecycles and self._inbox.consumer.owns(run.device_id.encode()):
                # A run from before our time may have lost its events. A later one is more likely with a busy ingest.
                ticks = _TICKS_BEFORE_ASKING if holder.admitted_us <= self._assigned_us else _TICKS_PER_STAGE_TIMEOUT
                self._adopt(holder, now_us, ticks * self._tick_us)
        self._endings.publish()
        self._sweep_due_us = now_us + _TICKS_PER_SWEEP * self._tick_us

    def _tick(self, now_us: int) -> None:
        """Run the timers of the runs that have lasted, but only while their stage and this observer keep up."""
        self._endings.clear_outbox()
        lasting = [each for each in self._lifecycles.values() if each.admitted_us <= now_us - self._tick_us]
        awaited = {lifecycle.awaited.name for lifecycle in lasting}
        keeping_up = set()
        for service in (*STAGE_NAMES, "observer"):
            if service not in awaited and not (awaited and service == "observer"):
                self._pace.forget(service)
            elif self._pace.keeps_up(service):
                keeping_up.add(service)
        elapsed_us, self._ticked_us = now_us - self._ticked_us, now_us
        stale = []
        for lifecycle in lasting:
            if {"observer", lifecycle.awaited.name} <= keeping_up:
                lifecycle.pause(max(elapsed_us - 2 * self._tick_us, 0))  # the observer itself was held up
                if lifecycle.check_silence(now_us):
                    self._note_debts(lifecycle)
                if now_us >= lifecycle.stale_due_us and not lifecycle.ending:
                    stale.append(lifecycle)
            else:
                lifecycle.pause(elapsed_us)
            if lifecycle.unsaved and len(self._to_save) < _MAX_SAVES_PER_TICK:
                self._to_save[lifecycle.run] = lifecycle  # so that `cinga trace` shows how far it has come
        if stale:
            self._replace(stale)

    def _replace(self, stale: list[Lifecycle]) -> None:
        with self._ports.db.read() as tx:
            successors = newer_waiting(tx, [lifecycle.run for lifecycle in stale])
        for lifecycle in stale:
            if lifecycle.run.device_id in successors:
                lifecycle.replace(successors[lifecycle.run.device_id])
                self._note_debts(lifecycle)
