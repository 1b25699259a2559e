"""Faults that are done to the world: `begin` at `at_sec`, and `end` after `for_sec`."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from pipeline.contracts.stages import ACCEPTED, INPUTS, SERVICE_NAMES, topic_of
from pipeline.ledger.requeue import failed_streams, redrive, requeue
from pipeline.ports import Message
from simulator.faults.base import SERVICE_OR_STAGE, Device, Duration, Fault, Server, ServiceName, id_of
from simulator.faults.runtime import World

POISON_TEXT = '{"device_id":'
READ_TOPICS = tuple({topic: None for routes in INPUTS.values() for topic in routes})

if TYPE_CHECKING:
    Topic = str
else:
    Topic = Literal[READ_TOPICS]


class Act(Fault):
    @property
    def is_instant(self) -> bool:
        return type(self).end is Act.end

    @property
    def hold_sec(self) -> float:
        return 0 if self.is_instant else self.for_sec or 0

    def begin(self, world: World) -> None:
        raise NotImplementedError

    def end(self, world: World) -> None:
        """Most acts are over at once."""


class ServerOutage(Act):
    """Redis, Kafka or the database goes away, and comes back with its data."""

    kind = "outage"
    server: Server
    for_sec: Duration | None = 30

    def begin(self, world: World) -> None:
        world.disconnect(self.server)

    def end(self, world: World) -> None:
        world.reconnect(self.server)


class BrokerRestart(Act):
    """Kafka goes away, and comes back empty."""

    kind = "broker-restart"
    loses_work = True
    touches = ("kafka",)
    for_sec: Duration | None = 5

    def begin(self, world: World) -> None:
        world.disconnect("kafka")

    def end(self, world: World) -> None:
        world.wipe_broker()
        world.reconnect("kafka")


class RedisFlush(Act):
    """Redis loses every buffer and every fence."""

    kind = "redis-flush"
    loses_work = True
    touches = ("redis",)

    def begin(self, world: World) -> None:
        world.flush_redis()


class Kill(Act):
    """A service is killed, and stays down."""

    kind = "kill"
    service: ServiceName = Field(validation_alias=SERVICE_OR_STAGE)
    for_sec: Duration | None = 5

    def begin(self, world: World) -> None:
        world.kill(self.service)

    def end(self, world: World) -> None:
        world.start(self.service)


class KillEverything(Act):
    """Every service is killed, Redis and Kafka lose everything, and only the database remains."""

    kind = "kill-everything"
    loses_work = True
    touches = ("redis", "kafka")
    for_sec: Duration | None = 5

    def begin(self, world: World) -> None:
        for service in SERVICE_NAMES:
            world.kill(service)
        world.flush_redis()
        world.wipe_broker()

    def end(self, world: World) -> None:
        for service in SERVICE_NAMES:
            world.start(service)


class _ForDevice(Act):
    device: Device = 0

    @property
    def device_id(self) -> str:
        return id_of(self.device)


class PoisonMessage(_ForDevice):
    """A message that cannot be parsed lands on a device's partition."""

    kind = "poison-message"
    local = True
    touches = ("kafka",)
    topic: Topic = topic_of(ACCEPTED)

    def begin(self, world: World) -> None:
        world.ports.bus.publish([Message(self.topic, self.device_id.encode(), POISON_TEXT.encode())])


class Redrive(Act):
    """An operator redrives the readings that have failed so far."""

    kind = "redrive"
    local = True
    touches = ("database",)

    def begin(self, world: World) -> None:
        with world.ports.db.write() as tx:
            redrive(tx, failed_streams(tx))


class Reprocess(_ForDevice):
    """An operator reprocesses a device's readings while it goes on reporting."""

    kind = "reprocess"
    local = True
    touches = ("database",)

    def begin(self, world: World) -> None:
        with world.ports.db.write() as tx:
            rows = tx.query("SELECT stream_id FROM packets WHERE device_id = ? ORDER BY stream_id", self.device_id)
            requeue(tx, [stream_id for (stream_id,) in rows])
