"""Events on their way out to the bus, and on their way in."""

from collections.abc import Sequence
from typing import Any

import orjson
from pydantic import ValidationError

from pipeline.contracts.events import Error, Event, event_model
from pipeline.contracts.stages import DEAD_LETTER_TOPIC, INPUTS, group_of, topic_of
from pipeline.errors import describe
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
        self._produced_at = format_stamp(now_us)

    def message(
        self, event: str, run: Run, data: dict[str, Any], error: Error | None = None, process_ms: int | None = None
    ) -> Message:
        trace_id, device_id, stream_id = run
        meta = {
            "schema_version": 1,
            "trace_id": trace_id,
            "producer_service": self._producer,
            "produced_at": self._produced_at,
        }
        if process_ms is not None:
            meta["process_ms"] = process_ms
        context = {"device_id": device_id, "stream_id": stream_id}
        value = orjson.dumps({"event": event, "meta": meta, "context": context, "data": data, "error": error})
        return _new(Message, (topic_of(event), device_id.encode(), value, ()))


def run_of(event: Event) -> Run:
    context = event["context"]
    return _new(Run, (event["meta"]["trace_id"], context["device_id"], context["stream_id"]))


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
        self._parsers = {topic: event_model(name).validator.validate_json for topic, name in INPUTS[service].items()}
        self._dead_letters: list[Message] = []
        self._unfinished = False

    def fill(self, wait_sec: float) -> bool:
        """Poll, unless a batch is unfinished. True if there is a batch."""
        if not self._unfinished:
            for message in self.consumer.poll(self._batch_size, wait_sec):
                self._unfinished = True
                try:
                    self.events.append(self._parsers[message.topic](message.value))
                except ValidationError as error:
                    self._set_aside(message, describe(error)[0])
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

    def _set_aside(self, message: Message, reason: str) -> None:
        # A stage and the observer read the same topic, and one dead letter is enough.
        if _first_reader(message.topic) == self._service:
            key = message.key and message.key[:_DEAD_LETTER_BYTES]
            headers = (("x-source-topic", message.topic), ("x-error", reason[:500]))
            self._dead_letters.append(Message(DEAD_LETTER_TOPIC, key, message.value[:_DEAD_LETTER_BYTES], headers))
