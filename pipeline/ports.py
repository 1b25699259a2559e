"""All that a service sees of the world: a bus, a buffer store, a database and a clock.

Every method raises `Outage` when its server is away, and returns within a few seconds.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from pipeline.sql.table import Table


class Message(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes
    headers: tuple[tuple[str, str], ...] = ()


class Offsets(NamedTuple):
    committed: int
    end: int


class Consumer(Protocol):
    def poll(self, limit: int, wait_sec: float) -> list[Message]:
        """Whatever has arrived, up to `limit`. Waits while there is nothing, and a moment for the rest of a burst."""

    def commit(self) -> None:
        """Mark all that was polled as done. A commit that is lost only causes redelivery."""

    def assignment(self) -> int:
        """A number that changes whenever this consumer gains or loses partitions."""

    def owns(self, key: bytes) -> bool:
        """Whether messages with this key come to this member of the group."""

    def close(self) -> None: ...


class Bus(Protocol):
    def publish(self, messages: Sequence[Message]) -> None:
        """Returns once the broker has confirmed every message."""

    def consumer(self, group: str, topics: Sequence[str]) -> Consumer:
        """Join a group. A new group starts at the oldest message."""

    def offsets(self, group: str, topics: Sequence[str]) -> dict[tuple[str, int], Offsets]:
        """How far any group has come, by topic and partition."""

    def close(self) -> None: ...


class Slot(NamedTuple):
    """A device's two Redis keys: the fence that names its run, and the buffer. None is a missing key."""

    fence: bytes | None
    buffer: bytes | None


class Swap(NamedTuple):
    device_id: str
    old: Slot
    new: Slot


class BufferStore(Protocol):
    def read(self, device_ids: Sequence[str]) -> list[Slot]: ...

    def swap(self, swaps: Sequence[Swap]) -> list[bool]:
        """Compare and set, atomically for each device: True where the slot was `old`, or is `new` already.

        A call names a device once at most, and `new.fence` is never None.
        """

    def device_ids(self) -> list[str]:
        """The devices that have a buffer."""

    def close(self) -> None: ...


Row = tuple[Any, ...]


class Transaction(Protocol):
    """SQL in the dialect that SQLite and PostgreSQL share, with `?` for parameters. `FOR UPDATE` may end a query.

    The `_each` methods run one statement for every row of parameters, in one round trip. JSON columns are text.
    """

    def query(self, sql: str, *parameters: Any) -> list[Row]: ...

    def stream(self, sql: str, *parameters: Any) -> Iterator[Row]:
        """Like `query`, in bounded memory. Other calls may be made while it is being read."""

    def query_each(self, sql: str, parameters: Sequence[Row]) -> list[Row]:
        """The rows of all the queries together, in no promised order."""

    def execute(self, sql: str, *parameters: Any) -> None: ...

    def execute_each(self, sql: str, parameters: Sequence[Row]) -> None:
        """An UPDATE or DELETE with a single WHERE, which picks other rows for each set of parameters."""

    def insert(self, table: Table, rows: Sequence[Row]) -> None: ...

    def upsert(self, table: Table, rows: Sequence[Row]) -> None:
        """Insert, or replace the row with the same key. A call has each key once at most."""


class Database(Protocol):
    """One connection, for one thread at a time. Transactions do not nest."""

    def write(self) -> AbstractContextManager[Transaction]:
        """Durable when the block ends, and rolled back if it raises."""

    def read(self) -> AbstractContextManager[Transaction]:
        """One consistent snapshot, which blocks no writer."""

    def close(self) -> None: ...


class Clock(Protocol):
    def now_us(self) -> int: ...


@dataclass(frozen=True)
class Ports:
    bus: Bus
    buffers: BufferStore
    db: Database
    clock: Clock
