"""One run's state machine. It does no I/O: events and the time go in, and the state says what is owed.

A run's events come on different topics, in any order and more than once, so every rule here is monotonic:
progress only rises, a failure counts only if it echoes the present attempt, and the first ending stands.
"""

from typing import Any, NamedTuple

import orjson
from msgspec import UNSET

from pipeline.config.file import ObserverSettings
from pipeline.contracts.codec import encode
from pipeline.contracts.events import Error, Event
from pipeline.contracts.stages import BUFFER_MISMATCH, MAX_RETRY_EXCEEDED, STEPS, Step
from pipeline.ledger.holders import Holder
from pipeline.ledger.release import COMPLETED, Ending, parse_ending
from pipeline.times import format_stamp, seconds_to_us

_POSITION_OF = {event: at for at, step in enumerate(STEPS) for event in (step.success, step.failure) if event}
_LAST = len(STEPS) - 1
_MAX_TIMELINE = 200
_MAX_SILENCE_GROWTH = 8
_SAVED_VERSION = 1


class Retry(NamedTuple):
    """A request that the awaited stage is to get."""

    due_us: int
    backoff_sec: float
    reason: str


class Lifecycle:
    __slots__ = (
        "accepted", "admitted_us", "ending", "passed", "repeats", "retries", "retry", "run", "settings",
        "silence_due_us", "stale_due_us", "timeline", "unsaved",
    )  # fmt: skip

    def __init__(self, holder: Holder, settings: ObserverSettings, now_us: int, first_wait_us: int) -> None:
        """A run that no event has told of gets `first_wait_us` to show up, and is not yet stuck in that time."""
        self.run = holder.run
        self.admitted_us = holder.admitted_us
        self.settings = settings
        self.accepted = False
        self.passed = 0  # the position of the last step known to have succeeded
        self.retries: dict[str, int] = {}  # the budget spent, by stage
        self.retry: Retry | None = None
        self.repeats = 0  # requests since the stage last answered
        self.silence_due_us = now_us + first_wait_us
        # `now_us` was read before the ledger was, and the run may have been admitted in between.
        self.stale_due_us = max(now_us, holder.admitted_us) + first_wait_us + seconds_to_us(settings.stale_timeout_sec)
        self.ending = parse_ending(holder.ending) if holder.ending else None
        self.timeline: list[bytes] = []  # each entry is JSON: event, time, process_ms, data, error
        self.unsaved = False
        if holder.lifecycle:
            saved = orjson.loads(holder.lifecycle)
            self.passed, self.retries = saved["passed"], saved["retries"]
            self.timeline = list(map(encode, saved["timeline"]))
            self.retry = saved["retry"] and Retry(*saved["retry"])

    def to_json(self) -> str:
        saved = {"passed": self.passed, "retries": self.retries, "timeline": orjson.Fragment(self.timeline_json())}
        return orjson.dumps({"version": _SAVED_VERSION, "retry": self.retry and tuple(self.retry), **saved}).decode()

    def timeline_json(self) -> bytes:
        return b"[%b]" % b",".join(self.timeline)

    @property
    def awaited(self) -> Step:
        return STEPS[min(self.passed + 1, _LAST)]

    @property
    def retry_count(self) -> int:
        return self.retries.get(self.awaited.name, 0)

    def hear(self, event: Event, now_us: int) -> None:
        name, meta, data, error = event.event, event.meta, event.data, event.error
        self._record(name, meta.produced_at, None if meta.process_ms is UNSET else meta.process_ms, data, error)
        position = _POSITION_OF[name]
        if self.ending or (self.passed and position <= self.passed):
            return
        if error is None:
            self._pass(position, now_us)
            if position == _LAST:
                self.ending = COMPLETED
            return
        if position - 1 > self.passed:
            self._pass(position - 1, now_us)  # a stage that fails was reached
        if self.retry is None:
            self._fail(name, error, data.get("retry_count", self.retry_count), now_us)

    def note(self, event: str, data: dict[str, Any], now_us: int) -> None:
        """Put one of the observer's own events on the timeline."""
        self._record(event, format_stamp(now_us), None, data, None)

    def requested(self, now_us: int) -> None:
        """The retry went out. If the stage stays silent, each wait is twice the one before."""
        self.retry = None
        self._wait_for_answer(now_us, min(2**self.repeats, _MAX_SILENCE_GROWTH))

    def pause(self, duration_us: int) -> None:
        """Time during which the stage was down or behind does not count against the run."""
        self.silence_due_us += duration_us
        self.stale_due_us += duration_us

    def check_silence(self, now_us: int) -> bool:
        """True if the stage is now to be asked again."""
        if silent := self.retry is None and now_us >= self.silence_due_us:
            self.repeats += 1
            self.retry = Retry(now_us, 0, f"no answer from {self.awaited.name}")
        return silent

    def replace(self, successor: int) -> None:
        self.ending = Ending("replaced", self.awaited.name, self.retry_count, successor=successor)

    def _record(self, event: str, at: object, process_ms: float | None, data: object, error: Error | None) -> None:
        self.unsaved = True
        if len(self.timeline) < _MAX_TIMELINE:
            try:
                orjson.dumps(data)
            except TypeError:  # anyone's stage may send an integer past 64 bits, or deep nesting
                data = {}
            self.timeline.append(encode((event, at, process_ms, data, error)))

    def _pass(self, position: int, now_us: int) -> None:
        if position > self.passed:
            self.passed, self.retry, self.repeats = position, None, 0
        self._wait_for_answer(now_us, 1)

    def _wait_for_answer(self, now_us: int, growth: int) -> None:
        self.silence_due_us = now_us + seconds_to_us(self.settings.stage_timeout_sec * growth)

    def _fail(self, event: str, error: Error, echoed_count: int, now_us: int) -> None:
        stage, count, settings = self.awaited.name, self.retry_count, self.settings
        if error.error_code == BUFFER_MISMATCH:
            # A lost buffer spends no budget. One that is lost again and again is rebuilt ever more slowly.
            wait_sec = min(self.repeats, 30) * settings.stage_timeout_sec / 30
            self.repeats += 1
            self.retry = Retry(now_us + seconds_to_us(wait_sec), wait_sec, f"{event} received: {BUFFER_MISMATCH}")
        elif echoed_count < count:
            return
        elif not error.retryable:
            self._escalate(error.error_code, error.error_message)
        elif count >= settings.max_retry:
            self._escalate(MAX_RETRY_EXCEEDED, f"{stage} stage did not recover after retries: {error.error_message}")
        else:
            backoff_sec = settings.backoff_sec[min(count, len(settings.backoff_sec) - 1)]
            self.retries[stage], self.repeats = count + 1, 0
            self.retry = Retry(now_us + seconds_to_us(backoff_sec), backoff_sec, f"{event} received")

    def _escalate(self, code: str, message: str) -> None:
        storable = message[:1000].replace("\0", "")
        self.ending = Ending("permanent_failed", self.awaited.name, self.retry_count, code, storable)
