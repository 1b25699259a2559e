"""The bus in memory, for virtual time: keys, partitions, groups and committed offsets, as Kafka has them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pipeline.bus.partitioner import partition_of
from pipeline.ports import Message, Offsets

Place = tuple[str, int]  # topic and partition

_TRIM_EVERY = 128


@dataclass(eq=False)
class _Log:
    """One partition. A long replay stays small, because what every group has committed is dropped."""

    place: Place
    start: int = 0
    messages: list[Message] = field(default_factory=list)
    committed: dict[str, int] = field(default_factory=dict)
    readers: list["MemoryConsumer"] = field(default_factory=list)

    def trim(self) -> None:
        done = min(self.committed.values(), default=self.start + len(self.messages))
        del self.messages[: done - self.start]
        self.start = done


class MemoryBus:
    def __init__(self, partitions: int = 4, reorder: Callable[[list[_Log]], None] | None = None) -> None:
        """`reorder` may shuffle the partitions that a poll reads, since Kafka promises no order among them."""
        self.partitions = partitions
        self.reorder = reorder
        self._logs: dict[str, list[_Log]] = {}
        self._groups: dict[str, list[MemoryConsumer]] = {}

    def publish(self, messages: Sequence[Message]) -> None:
        for message in messages:
            log = self._topic(message.topic)[partition_of(message.key or b"", self.partitions)]
            if len(log.messages) % _TRIM_EVERY == _TRIM_EVERY - 1:
                log.trim()
            log.messages.append(message)
            for reader in log.readers:
                reader.unread[log] = None

    def consumer(self, group: str, topics: Sequence[str]) -> "MemoryConsumer":
        consumer = MemoryConsumer(self, group, topics)
        self._groups.setdefault(group, []).append(consumer)
        self._rebalance(group)
        return consumer

    def offsets(self, group: str, topics: Sequence[str]) -> dict[Place, Offsets]:
        return {
            log.place: Offsets(log.committed.get(group, log.start), log.start + len(log.messages))
            for topic in topics
            for log in self._topic(topic)
        }

    def close(self) -> None:
        """Other services still use the bus."""

    def wipe(self) -> None:
        """Come back empty, as a broker without a disk does."""
        self._logs.clear()
        for group in self._groups:
            self._rebalance(group)

    def leave(self, consumer: "MemoryConsumer") -> None:
        """Take a member out of its group, as closing or a session timeout does."""
        if consumer in self._groups[consumer.group]:
            self._groups[consumer.group].remove(consumer)
            consumer.assign([])
            self._rebalance(consumer.group)

    def _topic(self, topic: str) -> list[_Log]:
        if topic not in self._logs:
            self._logs[topic] = [_Log((topic, partition)) for partition in range(self.partitions)]
        return self._logs[topic]

    def _rebalance(self, group: str) -> None:
        members = self._groups[group]
        for index, member in enumerate(members):
            member.assign([log for topic in member.topics for log in self._topic(topic)[index :: len(members)]])


class MemoryConsumer:
    def __init__(self, bus: MemoryBus, group: str, topics: Sequence[str]) -> None:
        self.group = group
        self.topics = topics
        self.unread: dict[_Log, None] = {}  # an ordered set
        self._bus = bus
        self._positions: dict[_Log, int] = {}
        self._uncommitted: dict[_Log, int] = {}
        self._partitions: set[int] = set()
        self._assignment = 0

    def assign(self, logs: list[_Log]) -> None:
        for log in self._positions:
            log.readers.remove(self)
        for log in logs:
            log.readers.append(self)
        self._positions = {log: log.committed.setdefault(self.group, log.start) for log in logs}
        self.unread = {log: None for log, at in self._positions.items() if at < log.start + len(log.messages)}
        self._uncommitted = {}
        self._partitions = {log.place[1] for log in logs}
        self._assignment += 1

    def poll(self, limit: int, wait_sec: float) -> list[Message]:
        batch: list[Message] = []
        logs = list(self.unread)
        if self._bus.reorder:
            self._bus.reorder(logs)
        for log in logs:
            first = self._positions[log] - log.start
            taken = log.messages[first : first + limit - len(batch)]
            batch += taken
            self._positions[log] = self._uncommitted[log] = log.start + first + len(taken)
            if first + len(taken) < len(log.messages):
                break
            del self.unread[log]
        return batch

    def commit(self) -> None:
        for log, position in self._uncommitted.items():
            log.committed[self.group] = position
        self._uncommitted.clear()

    def assignment(self) -> int:
        return self._assignment

    def owns(self, key: bytes) -> bool:
        return partition_of(key, self._bus.partitions) in self._partitions

    def close(self) -> None:
        self._bus.leave(self)
