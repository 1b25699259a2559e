"""Events on their way out to the bus, and on their way in."""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET, UnsetType

from pipeline.contracts.codec import UNREADABLE, encode, first_mistake
from pipeline.contracts.events import Context, Envelope, Error, Event, Meta, event_decoder, event_model
from pipeline.contracts.stages import DEAD_LETTER_TOPIC, INPUTS, group_of, topic_of
from pipeline.ports import Bus, Message
from pipeline.runs import Run
from pipeline.times import format_stamp
from pipeline.worker import Stats

_DEAD_LETTER_BYTES = 256 * 1024  # key and value together stay under the broker's size limit
_new = tuple.__new__  # twice as quick as calling a named tuple's class


class Announcer:
    """Makes the events that one service produces at one moment."""

    def __init__(self, service: str, now_us: int) -> None:
        self._producer = service.replace("_", "-") + "-service"
        self._produced_at: Any = format_stamp(now_us)  # as text, since a datetime is written with six decimals

    def message(
        self,
        event: str,
        run: Run,
        data: dict[str, Any],
        error: Error | None = None,
        process_ms: int | UnsetType = UNSET,
    ) -> Message:
        trace_id, device_id, stream_id = run
        meta = Meta(1, trace_id, self._producer, self._produced_at, process_ms)
        value = encode(Envelope(event, meta, Context(device_id, stream_id), data, error))
        return _new(Message, (topic_of(event), device_id.encode(), value, ()))


def run_of(event: Event) -> Run:
    return _new(Run, (event.meta.trace_id, event.context.device_id, event.context.stream_id))


def _first_reader(topic: str) -> str:
    return next(service for service, routes in INPUTS.items() if topic in routes)


class Inbox:
    """A service's input, a batch at a time. A batch stays here, through any outage, until it is finished."""

    def __init__(self, service: str, bus: Bus, batch_size: int, stats: Stats) -> None:
        self.consumer = bus.consumer(group_of(service), tuple(INPUTS[service]))
        self.events: list[Event] = []
        self._service = service
        self._bus = bus
        self._batch_size = batch_size
        self._stats = stats
        self._decoders = {topic: event_decoder(name) for topic, name in INPUTS[service].items()}
        self._dead_letters: list[Message] = []
        self._unfinished = False

    def fill(self, wait_sec: float) -> bool:
        """Poll, unless a batch is unfinished. True if there is a batch."""
        if not self._unfinished:
            for message in self.consumer.poll(self._batch_size, wait_sec):
                self._unfinished = True
                try:
                    self.events.append(self._decoders[message.topic](message.value))
                except UNREADABLE:
                    self._set_aside(message)
        return self._unfinished

    def finish(self, replies: Sequence[Message]) -> None:
        """Publish first and commit after: a crash between the two repeats work, and never loses it."""
        if replies or self._dead_letters:
            self._bus.publish([*replies, *self._dead_letters])
            self._stats.dead_letters += len(self._dead_letters)
            self._dead_letters = []
        if self._unfinished:
            self.events = []
            self._unfinished = False
            self.consumer.commit()

    def _set_aside(self, message: Message) -> None:
        # A stage and the observer read the same topic, and one dead letter is enough.
        if _first_reader(message.topic) == self._service:
            reason = first_mistake(message.value, event_model(INPUTS[self._service][message.topic]))
            key = message.key and message.key[:_DEAD_LETTER_BYTES]
            headers = (("x-source-topic", message.topic), ("x-error", reason[:500]))
            self._dead_letters.append(Message(DEAD_LETTER_TOPIC, key, message.value[:_DEAD_LETTER_BYTES], headers))
