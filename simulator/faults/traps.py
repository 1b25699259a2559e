"""Faults that fire inside a service. Each family is sprung by one of the wrappers."""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Literal, get_args

import orjson
from pydantic import Field

from pipeline.contracts.stages import POSITION, STEPS, TOPIC_EVENTS
from pipeline.errors import Outage, StageError
from pipeline.ports import Message, Slot, Swap
from pipeline.runs import parse_buffer
from pipeline.stage import Outcome
from simulator.faults.base import SERVICE_OR_STAGE, Aimed, Duration, Server, ServiceName, StageName, Times
from simulator.faults.runtime import Site

# A runner's steps, in order: take a batch, read its buffers, commit rows, write buffers, publish, commit offsets.
Step = Literal["consume", "read", "sql", "swap", "publish", "commit"]
STEP_NAMES: tuple[Step, ...] = get_args(Step)
EVENT_NAMES = tuple(dict.fromkeys(TOPIC_EVENTS.values()))

if TYPE_CHECKING:
    EventName = str
else:
    EventName = Literal[EVENT_NAMES]


class Trap(Aimed):
    sticky: ClassVar[bool] = False  # once it has fired for a run, it always does, and spends no more of its count

    service: ServiceName | None = Field(None, validation_alias=SERVICE_OR_STAGE)


class StageTrap(Trap):
    """Changes what a stage's function makes of one reading."""

    local = True
    service: StageName = Field(validation_alias=SERVICE_OR_STAGE)

    @property
    def is_retryable(self) -> bool:
        return True

    def spoil(self, outcome: Outcome) -> Outcome:
        raise NotImplementedError


class Fail(StageTrap):
    """A stage raises an error for a reading."""

    kind = "fail"
    retryable: bool = Field(True, strict=True)

    @property
    def is_retryable(self) -> bool:
        return self.retryable

    def spoil(self, outcome: Outcome) -> Outcome:
        raise StageError("INJECTED_FAULT", "a fault was injected", retryable=self.retryable)


class BadRow(StageTrap):
    """A stage makes a row that the database refuses."""

    kind = "bad-row"
    service: Literal["stream", "raw_writer", "synthesis", "window"] = Field(validation_alias=SERVICE_OR_STAGE)

    def spoil(self, outcome: Outcome) -> Outcome:
        return replace(outcome, rows=[(table, (*row[:-1], object())) for table, row in outcome.rows])


class Trespass(StageTrap):
    """A stage tries to write a block that belongs to ingest."""

    kind = "trespass"

    @property
    def is_retryable(self) -> bool:
        return False

    def spoil(self, outcome: Outcome) -> Outcome:
        block = {"ingest_time": "2001-01-01T00:00:00Z", "is_valid": False, "raw_id": 0, "process_time_ms": 0}
        return replace(outcome, patch={**outcome.patch, "ingest": block})


class StepTrap(Trap):
    """Fires between two steps of a worker."""

    def follows(self, step: Step) -> bool:
        raise NotImplementedError

    def strike(self, site: Site) -> None:
        raise NotImplementedError


class _AfterStep(StepTrap):
    after: Literal[Step, "any"] = "any"

    def follows(self, step: Step) -> bool:
        return self.after in ("any", step)


class Crash(_AfterStep):
    """A service's process dies between two steps, and is started again."""

    kind = "crash"
    count: Times | None = 1

    def strike(self, site: Site) -> None:
        site.process.crash()


class _Holding(_AfterStep):
    after: Literal[Step, "any"] = "consume"
    delay_sec: Duration

    @property
    def hold_sec(self) -> float:
        return self.delay_sec

    def strike(self, site: Site) -> None:
        site.process.sleep(self.delay_sec)


class Slow(_Holding):
    """Each batch takes `delay_sec` longer."""

    kind = "slow"
    delay_sec: Duration = 3


class Hang(_Holding):
    """A worker blocks for `delay_sec` with its batch in hand, and keeps its partitions."""

    kind = "hang"
    count: Times | None = 1
    delay_sec: Duration = 60


class Pause(_Holding):
    """A process freezes for `delay_sec`, loses its partitions, and wakes as a zombie with its old batch."""

    kind = "pause"
    after: Literal[Step, "any"] = "read"
    count: Times | None = 1
    delay_sec: Duration = 60

    def strike(self, site: Site) -> None:
        site.process.pause(self.delay_sec)


class LostReply(StepTrap):
    """A server applies a write, and its reply never arrives."""

    kind = "lost-reply"
    server: Server
    count: Times | None = 1

    def follows(self, step: Step) -> bool:
        return step == {"redis": "swap", "kafka": "publish", "database": "sql"}[self.server]

    def strike(self, site: Site) -> None:
        raise Outage(f"{self.server}: the reply was lost")


class RequestTrap(Trap):
    """Fires when a request for one reading reaches a stage."""

    local = True
    loses_work = True
    service: StageName = Field(validation_alias=SERVICE_OR_STAGE)
    count: Times | None = 1

    def lets_through(self, site: Site, device_id: str) -> bool:
        raise NotImplementedError


class Stuck(RequestTrap):
    """One run hangs in a healthy stage, which answers none of its requests."""

    kind = "stuck"
    sticky = True

    def lets_through(self, site: Site, device_id: str) -> bool:
        return False


class _Tampering(RequestTrap):
    touches = ("redis",)

    def lets_through(self, site: Site, device_id: str) -> bool:
        [slot] = site.ports.buffers.read([device_id])
        if slot.fence and slot.buffer:
            site.ports.buffers.swap([Swap(device_id, slot, Slot(slot.fence, self.replacement(slot)))])
        return True

    def replacement(self, slot: Slot) -> bytes | None:
        return None


class DeleteBuffer(_Tampering):
    """A device's buffer is deleted just before a stage reads it."""

    kind = "delete-buffer"


class OverwriteBuffer(_Tampering):
    """A device's buffer is overwritten just before a stage reads it, by another stream's or by garbage."""

    kind = "overwrite-buffer"
    content: Literal["other-stream", "garbage"] = "other-stream"

    def replacement(self, slot: Slot) -> bytes:
        buffer = parse_buffer(slot)
        if buffer is None or self.content == "garbage":
            return b'{"device_id":'
        buffer["ingest"]["raw_id"] += 1_000_000
        if "stream" in buffer:
            buffer["stream"]["stream_id"] += 1_000_000
        buffer["buffers"]["measurements"] = dict.fromkeys(buffer["buffers"]["measurements"], 1)
        return orjson.dumps(buffer)


class EventTrap(Trap):
    """Fires for one event on its way from its producer, `service`, to the broker."""

    local = True
    event: EventName | None = None

    def deliver(self, site: Site, message: Message) -> list[Message]:
        """What the broker gets now."""
        raise NotImplementedError


class LoseEvent(EventTrap):
    """The broker confirms an event, and loses it."""

    kind = "lose-event"
    loses_work = True
    count: Times | None = 1

    def deliver(self, site: Site, message: Message) -> list[Message]:
        return []


class DuplicateEvent(EventTrap):
    """An event is delivered again, `delay_sec` later."""

    kind = "duplicate-event"
    delay_sec: Duration = 0.01

    def deliver(self, site: Site, message: Message) -> list[Message]:
        site.process.later(self.delay_sec, lambda: site.ports.bus.publish([message]))
        return [message]


class DelayEvent(DuplicateEvent):
    """An event arrives `delay_sec` late."""

    kind = "delay-event"
    loses_work = True
    delay_sec: Duration = 10

    def deliver(self, site: Site, message: Message) -> list[Message]:
        super().deliver(site, message)
        return []


class CorruptEvent(LoseEvent):
    """An event arrives cut in half."""

    kind = "corrupt-event"
    touches = ("kafka",)

    def deliver(self, site: Site, message: Message) -> list[Message]:
        return [message._replace(value=message.value[: len(message.value) // 2])]


_TOPIC_RANKS = {
    topic: POSITION[step.name] for step in STEPS for topic, event in TOPIC_EVENTS.items() if event == step.success
}


class ReorderEvents(Trap):
    """A consumer gathers events for `delay_sec`, and hears those of later stages first."""

    kind = "reorder-events"
    service: ServiceName = Field("observer", validation_alias=SERVICE_OR_STAGE)
    delay_sec: Duration = 0.5

    @property
    def hold_sec(self) -> float:
        return self.delay_sec

    def reordered(self, messages: list[Message]) -> list[Message]:
        """Each topic keeps its own order, as it does in Kafka."""
        return sorted(messages, key=lambda message: -_TOPIC_RANKS.get(message.topic, len(STEPS)))
