"""One member of a consumer group."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, OFFSET_STORED, Consumer, KafkaError, KafkaException, TopicPartition

from pipeline.bus.kafka_clients import KafkaClients
from pipeline.bus.partitioner import partition_of
from pipeline.ports import Message

_COMMIT_GAP_SEC = 0.2  # each commit is a write on the broker
_COMMIT_AGAIN_SEC = 2.0  # repeating the last commit mends a lost one, however it was lost
_CLOSE_SEC = 2.0
# A published batch arrives a partition at a time. Without a short wait for the rest, each stage would split it further.
_BUSY_RECORDS = 48
_GATHER_SEC = 0.005

_TUNING = {
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 1000,  # a member hears of a rebalance at its next heartbeat
    "fetch.queue.backoff.ms": 10,
    "fetch.error.backoff.ms": 100,
    "queued.max.messages.kbytes": 16_384,
    "topic.metadata.refresh.interval.ms": 10_000,
}
# The built-in broker sits out the whole wait of an empty fetch, so there the wait is the delay of each hop.
_EMBEDDED_TUNING = {**_TUNING, "fetch.wait.max.ms": 20, "allow.auto.create.topics": True}
_REQUIRED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "earliest",
    "partition.assignment.strategy": "range",  # keeps a device on one member across topics
}


class KafkaConsumer:
    def __init__(
        self,
        clients: KafkaClients,
        group: str,
        topics: Sequence[str],
        partitions: int,
        *,
        embedded: bool,
        with_headers: bool,
    ) -> None:
        self._clients = clients
        self._topics = topics
        self._partitions = partitions
        self._embedded = embedded
        self._with_headers = with_headers
        self._assignment = 0
        self._owned: set[int] = set()
        self._polled: dict[tuple[str, int], int] = {}  # the last offset, by topic and partition
        self._done: dict[tuple[str, int], int] = {}
        self._unsent = False
        self._sent_sec = 0.0
        self._broker_lost = False
        self._consumer = clients.make(
            Consumer,
            _EMBEDDED_TUNING if embedded else _TUNING,
            {**_REQUIRED, "group.id": group, "error_cb": self._on_error},
        )
        if embedded:
            # Joining a group there takes 3 s, and up to 30 s after a kill.
            self._take_all(OFFSET_STORED)
        else:
            self._consumer.subscribe(
                list(topics), on_assign=self._on_assign, on_revoke=self._on_revoke, on_lost=self._on_lost
            )

    def poll(self, limit: int, wait_sec: float) -> list[Message]:
        try:
            # `consume` would wait for a full batch.
            records: list[Any] = self._consumer.consume(limit, 0)
            if not records and wait_sec > 0 and (first := self._consumer.poll(wait_sec)) is not None:
                records = [first, *self._consumer.consume(limit - 1, 0)] if limit > 1 else [first]
            if wait_sec > 0 and not self._embedded and _BUSY_RECORDS <= len(records) < limit:
                records += self._consumer.consume(limit - len(records), _GATHER_SEC)
            if self._broker_lost:
                # The built-in broker comes back empty, and our offsets would skip its new messages.
                self._take_all(OFFSET_BEGINNING)
                return []
        except KafkaException as error:
            raise self._clients.outage(error) from None
        self._commit_if_due()
        return self._messages(records)

    def commit(self) -> None:
        if self._polled:
            self._done.update(self._polled)
            self._polled.clear()
            self._unsent = True
        self._commit_if_due()

    def assignment(self) -> int:
        return self._assignment

    def owns(self, key: bytes) -> bool:
        return partition_of(key, self._partitions) in self._owned

    def close(self) -> None:
        self._send_commit()
        # With the broker away, closing blocks for a whole session timeout.
        closing = threading.Thread(target=self._consumer.close, daemon=True)
        closing.start()
        closing.join(_CLOSE_SEC)

    def _messages(self, records: list[Any]) -> list[Message]:
        messages = []
        polled, with_headers, new = self._polled, self._with_headers, tuple.__new__
        for record in records:
            if record.error() is not None:
                self._clients.note(record.error())
                continue
            topic = record.topic()
            polled[topic, record.partition()] = record.offset()
            headers = _headers(record) if with_headers else ()
            messages.append(new(Message, (topic, record.key(), record.value() or b"", headers)))
        return messages

    def _commit_if_due(self) -> None:
        if time.monotonic() - self._sent_sec >= (_COMMIT_GAP_SEC if self._unsent else _COMMIT_AGAIN_SEC):
            self._send_commit()

    def _send_commit(self) -> None:
        self._sent_sec, self._unsent = time.monotonic(), False
        offsets = [
            TopicPartition(topic, partition, last + 1)
            for (topic, partition), last in self._done.items()
            if partition in self._owned
        ]
        if offsets:
            with suppress(KafkaException):
                self._consumer.commit(offsets=offsets, asynchronous=True)

    def _take_all(self, offset: int) -> None:
        places = [TopicPartition(topic, index, offset) for topic in self._topics for index in range(self._partitions)]
        self._consumer.assign(places)
        self._on_assign(self._consumer, places)
        self._broker_lost = False

    def _on_assign(self, _consumer: Consumer, places: list[TopicPartition]) -> None:
        self._owned = {place.partition for place in places}
        self._polled.clear()
        self._done.clear()
        self._assignment += 1

    def _on_revoke(self, consumer: Consumer, _places: list[TopicPartition]) -> None:
        self._send_commit()
        self._on_assign(consumer, [])

    def _on_lost(self, consumer: Consumer, _places: list[TopicPartition]) -> None:
        self._on_assign(consumer, [])

    def _on_error(self, error: KafkaError) -> None:
        self._clients.note(error)
        if self._embedded and error.code() == KafkaError._ALL_BROKERS_DOWN:
            self._broker_lost = True


def _headers(record: Any) -> tuple[tuple[str, str], ...]:
    return tuple((name, (value or b"").decode(errors="replace")) for name, value in record.headers() or ())
