"""The bus on Apache Kafka, or on librdkafka's built-in broker."""

from collections.abc import Mapping, Sequence
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from pipeline.bus.kafka_admin import KafkaAdmin
from pipeline.bus.kafka_clients import TIMEOUT_SEC, KafkaClients
from pipeline.bus.kafka_consumer import KafkaConsumer
from pipeline.errors import InputError, Outage
from pipeline.ports import Message, Offsets

_TUNING = {"linger.ms": 100}  # `flush` ends the wait, so a batch leaves as one request for each partition
_REQUIRED = {
    "partitioner": "murmur2_random",
    "enable.idempotence": True,
    "delivery.report.only.error": True,
}


class KafkaBus:
    def __init__(self, servers: str, *, options: Mapping[str, Any] = {}, with_headers: bool = False) -> None:
        """`options` are librdkafka settings. Polled messages carry their headers only `with_headers`."""
        self._clients = KafkaClients(servers, options)
        self._admin = KafkaAdmin(self._clients)
        self._with_headers = with_headers
        self._producer: Any = None
        self._failures: list[KafkaError] = []

    def prepare(self, topics: Sequence[str], partitions: int) -> None:
        """Create the missing topics, with as many partitions as the others have, or else `partitions`."""
        try:
            self._admin.prepare(topics, partitions)
        except Outage as error:
            raise InputError(f"cannot use {error}") from None

    def publish(self, messages: Sequence[Message]) -> None:
        if not messages:
            return
        try:
            if self._producer is None:
                self._start_producer(messages[0].topic)
            self._send(messages)
        except (KafkaException, TimeoutError) as error:
            # A new producer has nothing queued, and no fatal error.
            self._drop_producer()
            self._admin.doubt(message.topic for message in messages)
            raise self._clients.outage(error) from None

    def consumer(self, group: str, topics: Sequence[str]) -> KafkaConsumer:
        partitions = max(map(self._admin.partition_count, topics))
        return KafkaConsumer(
            self._clients,
            group,
            topics,
            partitions,
            embedded=self._admin.is_embedded(),
            with_headers=self._with_headers,
        )

    def offsets(self, group: str, topics: Sequence[str]) -> dict[tuple[str, int], Offsets]:
        return self._admin.offsets(group, topics)

    def empty(self, topics: Sequence[str]) -> None:
        """Delete every message of these topics."""
        self._admin.empty(topics)

    def broker_ports(self) -> list[int]:
        return self._admin.broker_ports()

    def close(self) -> None:
        self._drop_producer()
        self._admin.disconnect()

    def _start_producer(self, topic: str) -> None:
        self._admin.restore()
        failures = self._failures = []
        required = {
            **_REQUIRED,
            # A real broker would choose a partition count of its own.
            "allow.auto.create.topics": self._admin.is_embedded(),
            "on_delivery": lambda error, _message: failures.append(error),
        }
        self._producer = self._clients.make(Producer, _TUNING, required)
        # The first answer names the brokers and the second connects to one. With that connection up, it asks for its
        # producer id now, and not at its next timer half a second on.
        for _ in range(2):
            self._producer.list_topics(topic, TIMEOUT_SEC)

    def _send(self, messages: Sequence[Message]) -> None:
        produce = self._producer.produce
        for topic, key, value, headers in messages:
            while True:
                try:
                    if headers:
                        produce(topic, value, key, headers=list(headers))
                    else:
                        produce(topic, value, key)
                    break
                except BufferError:
                    self._confirm()
        self._confirm()

    def _confirm(self) -> None:
        unconfirmed = self._producer.flush(TIMEOUT_SEC)
        if self._failures:
            raise KafkaException(self._failures[0])
        if unconfirmed:
            raise TimeoutError(f"{unconfirmed} messages were not confirmed within {TIMEOUT_SEC:g} s")

    def _drop_producer(self) -> None:
        if self._producer is not None:
            self._producer.purge(blocking=False)
            self._producer = None
