"""Traps that lose, repeat, delay, spoil or reorder events."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from pipeline.contracts.stages import POSITION, STEPS, TOPIC_EVENTS
from pipeline.ports import Message
from simulator.faults.base import SERVICE_OR_STAGE, Duration, ServiceName, Times, Trap
from simulator.faults.runtime import Site

EVENT_NAMES = tuple(dict.fromkeys(TOPIC_EVENTS.values()))

if TYPE_CHECKING:
    EventName = str
else:
    EventName = Literal[EVENT_NAMES]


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
