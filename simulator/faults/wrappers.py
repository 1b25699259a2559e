"""Springs the traps: wrappers around a worker's ports and around a stage's function.

The recording lies between two layers. Above it a process crashes or loses a reply, and below it the broker mishandles
events, so it holds just what the service did.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

import orjson

from pipeline.contracts.recording_check import OUTSIDE
from pipeline.contracts.stages import STAGE_NAMES, TOPIC_EVENTS
from pipeline.ports import BufferStore, Bus, Consumer, Database, Message, Ports, Slot, Swap, Transaction
from pipeline.stage import Outcome, Reading, Stage
from simulator.faults.base import Aimed
from simulator.faults.runtime import Faults, Process, Site
from simulator.faults.traps.events import EventTrap, ReorderEvents
from simulator.faults.traps.requests import RequestTrap
from simulator.faults.traps.stages import StageTrap
from simulator.faults.traps.steps import Step, StepTrap
from simulator.passing import PassingBuffers, PassingBus
from simulator.recording import Recording, recorded
from simulator.wiring import stage_named


def faulty_ports(ports: Ports, recording: Recording | None, service: str, faults: Faults, process: Process) -> Ports:
    """In place of `recorded`, for one worker."""
    site = Site(service, faults, process, replace(ports, buffers=recorded(ports, recording, OUTSIDE).buffers))
    inner, steps = recorded(replace(ports, bus=_Broker(site)), recording, service), _Steps(site)
    return Ports(_Bus(inner.bus, steps), _Buffers(inner.buffers, steps), _Database(inner.db, steps), ports.clock)


def faulty_stages(service: str, faults: Faults, stand_ins: Sequence[Stage] = ()) -> Sequence[Stage]:
    """The stand-ins for `build_service`. Only a stage's own service gets the trap, so a rebuild is spared."""
    if service not in STAGE_NAMES:
        return stand_ins
    stage = stage_named(service, stand_ins)

    def apply(reading: Reading) -> Outcome:
        outcome = stage.apply(reading)
        for trap in faults.armed(StageTrap, service):
            if trap.aims_at(reading.device_id) and faults.fire(trap, service, reading.device_id, reading.trace_id, ""):
                return trap.spoil(outcome)
        return outcome

    return [replace(stage, apply=apply)]


def _device_of(message: Message) -> str:
    return (message.key or b"").decode(errors="replace")


def _fires_for(trap: Aimed, site: Site, message: Message) -> bool:
    device_id = _device_of(message)
    if not trap.aims_at(device_id):
        return False
    try:
        event = orjson.loads(message.value)
        name, trace_id = event["event"], event["meta"]["trace_id"]
    except (ValueError, LookupError, TypeError):
        return False
    return site.faults.fire(trap, site.service, device_id, trace_id, name)


class _Steps:
    """Follows one worker from step to step."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.in_hand: Sequence[str | Message] = ()  # of the last step that named any devices

    def done(self, step: Step) -> None:
        site = self.site
        for trap in site.faults.armed(StepTrap, site.service):
            aimed = trap.follows(step) and (trap.device is None or any(map(trap.aims_at, self._devices())))
            if aimed and site.faults.fire(trap, site.service, trap.device_id, None, f"after {step}"):
                trap.strike(site)

    def _devices(self) -> Iterator[str]:
        return (each if isinstance(each, str) else _device_of(each) for each in self.in_hand)


class _Broker(PassingBus):
    def __init__(self, site: Site) -> None:
        super().__init__(site.ports.bus)
        self._site = site

    def publish(self, messages: Sequence[Message]) -> None:
        if traps := self._site.faults.armed(EventTrap, self._site.service):
            messages = [delivered for message in messages for delivered in self._deliver(traps, message)]
        if messages:
            self._bus.publish(messages)

    def _deliver(self, traps: Sequence[EventTrap], message: Message) -> list[Message]:
        event = TOPIC_EVENTS.get(message.topic)
        for trap in traps:
            if event and trap.event in (None, event) and _fires_for(trap, self._site, message):
                return trap.deliver(self._site, message)
        return [message]


class _Bus(PassingBus):
    def __init__(self, bus: Bus, steps: _Steps) -> None:
        super().__init__(bus)
        self._steps = steps

    def publish(self, messages: Sequence[Message]) -> None:
        self._bus.publish(messages)
        self._steps.in_hand = messages
        self._steps.done("publish")

    def consumer(self, group: str, topics: Sequence[str]) -> Consumer:
        return _Consumer(self._bus.consumer(group, topics), self._steps)


class _Consumer:
    def __init__(self, consumer: Consumer, steps: _Steps) -> None:
        self._consumer = consumer
        self._steps = steps
        self._site = steps.site
        self._taken: list[Message] = []  # polled and not yet handed over, which an outage must not lose

    def poll(self, limit: int, wait_sec: float) -> list[Message]:
        site = self._site
        self._taken = self._taken or self._consumer.poll(limit, wait_sec)
        if not self._taken:
            return []
        self._steps.in_hand = self._taken
        self._steps.done("consume")
        for reorder in site.faults.armed(ReorderEvents, site.service):
            if _fires_for(reorder, site, self._taken[0]):
                site.process.sleep(reorder.delay_sec)
                self._taken = reorder.reordered(self._taken + self._consumer.poll(limit, 0))
        for trap in site.faults.armed(RequestTrap, site.service):
            self._taken = [
                message
                for message in self._taken
                if not _fires_for(trap, site, message) or trap.lets_through(site, _device_of(message))
            ]
        taken, self._taken = self._taken, []
        if not taken:
            self._consumer.commit()  # a stage that swallows a request has still kept up
        return taken

    def commit(self) -> None:
        self._consumer.commit()
        self._steps.done("commit")

    def assignment(self) -> int:
        return self._consumer.assignment()

    def owns(self, key: bytes) -> bool:
        return self._consumer.owns(key)

    def close(self) -> None:
        self._consumer.close()


class _Buffers(PassingBuffers):
    def __init__(self, buffers: BufferStore, steps: _Steps) -> None:
        super().__init__(buffers)
        self._steps = steps

    def read(self, device_ids: Sequence[str]) -> list[Slot]:
        slots = self._buffers.read(device_ids)
        self._steps.in_hand = device_ids
        self._steps.done("read")
        return slots

    def swap(self, swaps: Sequence[Swap]) -> list[bool]:
        applied = self._buffers.swap(swaps)
        self._steps.done("swap")
        return applied


class _Database:
    def __init__(self, db: Database, steps: _Steps) -> None:
        self._db = db
        self._steps = steps

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        with self._db.write() as tx:
            yield tx
        self._steps.done("sql")

    def read(self) -> AbstractContextManager[Transaction]:
        return self._db.read()

    def close(self) -> None:
        self._db.close()
