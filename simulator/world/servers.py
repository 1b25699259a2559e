"""The virtual Kafka, Redis and database, and a worker's connections to them.

Each call is a place where another worker may get ahead, and where a server may be away. SQL transactions run whole,
as they do under the ledger's locks.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from pipeline.buffers.memory import MemoryBuffers
from pipeline.bus.memory import MemoryBus, MemoryConsumer
from pipeline.errors import Outage
from pipeline.ports import Consumer, Database, Message, Offsets, Ports, Slot, Swap, Transaction
from simulator.faults.base import Server
from simulator.passing import PassingBus
from simulator.world.scheduler import Scheduler, Task


class Servers:
    def __init__(self, scheduler: Scheduler, db: Database) -> None:
        self.bus = MemoryBus(scheduler.dice.choice((1, 2, 4)), scheduler.dice.shuffle)
        self.buffers = MemoryBuffers()
        self.db = db
        self.away: Counter[Server] = Counter()  # outages may overlap
        self.members: list[Member] = []
        self._scheduler = scheduler

    def reach(self, server: Server) -> None:
        scheduler = self._scheduler
        if scheduler.dice.random() < scheduler.switch_probability:
            scheduler.current.sleep(scheduler.lag_us())
        self.check(server)

    def check(self, server: Server) -> None:
        if self.away and server in self.away:
            raise Outage(f"{server} is away")

    def wake_readers(self, *, everyone: bool = False) -> None:
        for member in self.members:
            if member.reader and (everyone or member.consumer.unread):
                member.reader.wake()

    def ports(self, joined: Callable[["Member"], None] = lambda _: None) -> Ports:
        return Ports(_Broker(self, joined), self.buffers, self.db, self._scheduler.clock)


class Member:
    """A consumer that its group can expel, and that joins again with its next poll."""

    def __init__(self, servers: Servers, group: str, topics: Sequence[str]) -> None:
        self.reader: Task | None = None
        self._servers = servers
        self._earlier_assignments = 0
        self._expelled = False
        self.consumer = self._join(group, topics)
        servers.members.append(self)

    def expel(self) -> None:
        self._expelled = True
        self._servers.bus.leave(self.consumer)
        self._servers.wake_readers(everyone=True)

    def poll(self, limit: int, wait_sec: float) -> list[Message]:
        self._servers.check("kafka")
        if self._expelled:
            self._expelled = False
            self._earlier_assignments = self.assignment()
            self.consumer = self._join(self.consumer.group, self.consumer.topics)
        return self.consumer.poll(limit, wait_sec) if self.consumer.unread else []

    def has_news(self) -> bool:
        return self._expelled or bool(self.consumer.unread)

    def commit(self) -> None:
        self._servers.reach("kafka")
        self.consumer.commit()

    def assignment(self) -> int:
        return self._earlier_assignments + self.consumer.assignment()

    def owns(self, key: bytes) -> bool:
        return self.consumer.owns(key)

    def close(self) -> None:
        self._servers.members.remove(self)
        self.expel()

    def _join(self, group: str, topics: Sequence[str]) -> MemoryConsumer:
        consumer = self._servers.bus.consumer(group, topics)
        self._servers.wake_readers(everyone=True)
        return consumer


class _Broker(PassingBus):
    def __init__(self, servers: Servers, joined: Callable[[Member], None]) -> None:
        super().__init__(servers.bus)
        self._servers = servers
        self._joined = joined

    def publish(self, messages: Sequence[Message]) -> None:
        self._servers.check("kafka")
        self._bus.publish(messages)
        self._servers.wake_readers()

    def consumer(self, group: str, topics: Sequence[str]) -> Consumer:
        member = Member(self._servers, group, topics)
        self._joined(member)
        return member


class _Remote:
    """Outside the recording, so that a write and its record are one step."""

    def __init__(self, servers: Servers, ports: Ports) -> None:
        self._reach = servers.reach
        self._ports = ports

    def close(self) -> None:
        """Other services still use the server."""


class _RemoteBus(_Remote):
    def publish(self, messages: Sequence[Message]) -> None:
        self._reach("kafka")
        self._ports.bus.publish(messages)

    def consumer(self, group: str, topics: Sequence[str]) -> Consumer:
        return self._ports.bus.consumer(group, topics)

    def offsets(self, group: str, topics: Sequence[str]) -> dict[tuple[str, int], Offsets]:
        self._reach("kafka")
        return self._ports.bus.offsets(group, topics)


class _RemoteBuffers(_Remote):
    def read(self, device_ids: Sequence[str]) -> list[Slot]:
        self._reach("redis")
        return self._ports.buffers.read(device_ids)

    def swap(self, swaps: Sequence[Swap]) -> list[bool]:
        self._reach("redis")
        return self._ports.buffers.swap(swaps)

    def device_ids(self) -> list[str]:
        self._reach("redis")
        return self._ports.buffers.device_ids()


class _RemoteDatabase(_Remote):
    def write(self) -> AbstractContextManager[Transaction]:
        self._reach("database")
        return self._ports.db.write()

    def read(self) -> AbstractContextManager[Transaction]:
        self._reach("database")
        return self._ports.db.read()


def remote(servers: Servers, ports: Ports) -> Ports:
    return Ports(
        _RemoteBus(servers, ports), _RemoteBuffers(servers, ports), _RemoteDatabase(servers, ports), ports.clock
    )
