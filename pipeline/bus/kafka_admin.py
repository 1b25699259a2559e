"""What is asked of the broker outside the flow of messages: topics, groups and offsets."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from confluent_kafka import (
    OFFSET_END,
    ConsumerGroupState,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    TopicPartition,
    admin,
)
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from pipeline.bus.kafka_clients import TIMEOUT_SEC, KafkaClients
from pipeline.errors import InputError
from pipeline.ports import Offsets

_CREATE_SEC = 30.0
_CREATE_POLL_SEC = 0.05
_NOT_YET_SERVED = (KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError.LEADER_NOT_AVAILABLE)
# After a broker's restart, a client that bootstraps again goes on asking the coordinator that it has just discarded.
_TUNING = {"metadata.recovery.strategy": "none"}
_OFFSET_SPEC: Any = admin.OffsetSpec  # type: ignore[attr-defined]

Place = tuple[str, int]


class KafkaAdmin:
    def __init__(self, clients: KafkaClients) -> None:
        self._clients = clients
        self._embedded: bool | None = None
        self._counts: dict[str, int] = {}
        self._used: set[str] = set()
        self._used_count = 0
        self._in_doubt = False

    @cached_property
    def _client(self) -> AdminClient:
        return self._clients.make(AdminClient, _TUNING, {"allow.auto.create.topics": bool(self._embedded)})

    def is_embedded(self) -> bool:
        """Whether the broker is librdkafka's built-in one, whoever started it."""
        if self._embedded is None:
            with self._asking():
                cluster_id = self._client.list_topics(timeout=TIMEOUT_SEC).cluster_id
            self._embedded = str(cluster_id).startswith("mockCluster")
            if self._embedded:
                self.disconnect()
        return self._embedded

    def disconnect(self) -> None:
        """The next call makes a new client."""
        vars(self).pop("_client", None)

    def prepare(self, topics: Sequence[str], partitions: int) -> None:
        deadline_sec = time.monotonic() + _CREATE_SEC
        # A new topic takes a moment to show in the metadata.
        while missing := self._look_up(topics):
            if time.monotonic() > deadline_sec:
                raise self._clients.outage(f"the topic {missing[0]} did not appear")
            self._create(missing, self._common_count(topics) or partitions)
            time.sleep(_CREATE_POLL_SEC)
        self._used_count = self._common_count(topics) or partitions
        self._used.update(topics)
        # And a moment more to be served. If that lasts, the services wait it out like any outage.
        while not self._is_served(topics) and time.monotonic() < deadline_sec:
            time.sleep(_CREATE_POLL_SEC)

    def doubt(self, topics: Iterable[str] = ()) -> None:
        """A call has failed, so the broker may come back without its topics."""
        self._used.update(topics)
        self._in_doubt = True

    def restore(self) -> None:
        """After a doubt, create the topics in use again, if they are gone."""
        if self._in_doubt and self._used_count:
            self.prepare(sorted(self._used), self._used_count)
        self._in_doubt = False

    def partition_count(self, topic: str) -> int:
        if topic not in self._counts and self._look_up([topic]):
            raise self._clients.outage(f"there is no topic {topic}")
        self._used.add(topic)
        self._used_count = self._counts[topic]
        return self._used_count

    def offsets(self, group: str, topics: Sequence[str]) -> dict[Place, Offsets]:
        self.restore()
        places = [(topic, index) for topic in topics for index in range(self.partition_count(topic))]
        request = ConsumerGroupTopicPartitions(group, [TopicPartition(*place) for place in places])
        with self._asking():
            answer = self._client.list_consumer_group_offsets([request], request_timeout=TIMEOUT_SEC)[group].result()
            committed = {(place.topic, place.partition): place.offset for place in answer.topic_partitions}
            ends = self._list_offsets(places, _OFFSET_SPEC.latest())
            behind = [place for place in places if ends[place] not in (0, committed[place])]
            starts = self._list_offsets(behind, _OFFSET_SPEC.earliest())
        offsets = {}
        for place, end in ends.items():
            start = min(starts.get(place, end), end)
            # A consumer whose commit lies outside the log begins at its start.
            offsets[place] = Offsets(committed[place] if start <= committed[place] <= end else start, end)
        return offsets

    def empty(self, topics: Sequence[str]) -> None:
        ends = [TopicPartition(t, index, OFFSET_END) for t in topics for index in range(self.partition_count(t))]
        with self._asking():
            for answer in self._client.delete_records(ends, request_timeout=_CREATE_SEC).values():
                answer.result()

    def topics(self) -> set[str]:
        with self._asking():
            return set(self._client.list_topics(timeout=TIMEOUT_SEC).topics)

    def groups_in_use(self) -> set[str]:
        with self._asking():
            groups = self._client.list_consumer_groups(request_timeout=TIMEOUT_SEC).result()
        if groups.errors:  # as while a broker that has just started loads them
            raise self._clients.outage(groups.errors[0])
        return {group.group_id for group in groups.valid if group.state != ConsumerGroupState.EMPTY}

    def broker_ports(self) -> list[int]:
        with self._asking():
            return [broker.port for broker in self._client.list_topics(timeout=TIMEOUT_SEC).brokers.values()]

    def _is_served(self, topics: Sequence[str]) -> bool:
        places = [(topic, index) for topic in topics for index in range(self._used_count)]
        try:
            self._list_offsets(places, _OFFSET_SPEC.latest())
        except KafkaException as error:
            return error.args[0].code() not in _NOT_YET_SERVED
        return True

    def _list_offsets(self, places: Sequence[Place], spec: Any) -> dict[Place, int]:
        if not places:
            return {}
        request = {TopicPartition(*place): spec for place in places}
        answers = self._client.list_offsets(request, request_timeout=TIMEOUT_SEC)
        return {(place.topic, place.partition): answer.result().offset for place, answer in answers.items()}

    def _look_up(self, topics: Sequence[str]) -> list[str]:
        """Learn the partition counts, and return the topics that are missing."""
        embedded = self.is_embedded()
        with self._asking():
            if embedded:
                # That broker makes a topic when it is asked for by name.
                found = {topic: self._client.list_topics(topic, TIMEOUT_SEC).topics[topic] for topic in topics}
            else:
                found = self._client.list_topics(timeout=TIMEOUT_SEC).topics
        self._counts = {
            **{topic: count for topic, count in self._counts.items() if topic not in topics},
            **{topic: len(metadata.partitions) for topic, metadata in found.items() if metadata.partitions},
        }
        return [topic for topic in topics if topic not in self._counts]

    def _common_count(self, topics: Sequence[str]) -> int | None:
        examples = {self._counts[topic]: topic for topic in reversed(topics) if topic in self._counts}
        if len(examples) > 1:
            counts = ", ".join(f"{topic} has {count}" for count, topic in sorted(examples.items()))
            raise InputError(f"Cinga's Kafka topics must have the same number of partitions, but {counts}")
        return next(iter(examples), None)

    def _create(self, topics: Sequence[str], partitions: int) -> None:
        request = [NewTopic(topic, partitions) for topic in topics]
        for topic, answer in self._client.create_topics(request, request_timeout=_CREATE_SEC).items():
            try:
                answer.result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise self._clients.outage(f"cannot create {topic}: {error.args[0].str()}") from None

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            self._client.poll(0)  # brings the connection's own errors
            self.disconnect()
            self.doubt()
            raise self._clients.outage(error) from None
