"""The floor: Cinga's Kafka, Redis and SQL traffic with no logic.

The services run once beforehand, in one thread and in full batches, while every call to a port is put on a tape. Each
of the floor's processes then makes its service's calls again, with the arguments ready. It parses, computes and
serialises nothing, and waits only until as many messages have come as its service had read by then.
"""

import gc
import pickle
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, cast

from benchmarks.driver import scratch_deployment, tally_of
from pipeline.buffers.memory import MemoryBuffers
from pipeline.bus.memory import MemoryBus
from pipeline.config.file import Config
from pipeline.config.metering import Metering
from pipeline.config.versions import register
from pipeline.contracts.stages import INPUTS, SERVICE_NAMES, group_of
from pipeline.packet import Packet, Reject
from pipeline.ports import Message, Ports
from pipeline.times import SystemClock
from services.ingest.admission import Admission
from simulator.clocks import VirtualClock
from simulator.wiring import build_service

Tape = list[tuple[str, Any]]  # a method's name, and its arguments

_POLL_LIMIT = 10_000


class _Taping:
    """Stands in front of any port, consumer or transaction."""

    def __init__(self, target: Any, tape: Tape) -> None:
        self._target = target
        self._tape = tape

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            self._tape.append((name, arguments))
            return getattr(self._target, name)(*arguments)

        return call if name not in ("assignment", "owns") else getattr(self._target, name)

    def consumer(self, group: str, topics: Sequence[str]) -> "_Taping":
        return _Taping(self._target.consumer(group, topics), self._tape)

    def poll(self, limit: int, wait_sec: float) -> list[Message]:
        messages: list[Message] = self._target.poll(limit, wait_sec)
        if messages:
            self._tape.append(("await_messages", Counter(message.topic for message in messages)))
        return messages


class _TapingDatabase(_Taping):
    def read(self) -> Any:
        return self._transaction("read")

    def write(self) -> Any:
        return self._transaction("write")

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[_Taping]:
        calls: Tape = []
        with getattr(self._target, kind)() as tx:
            yield _Taping(tx, calls)
        self._tape.append(("transaction", (kind, calls)))


def record_tapes(folder: Path, metering: Metering, laps: Sequence[Sequence[Packet | Reject]]) -> None:
    clock, bus, buffers = VirtualClock(SystemClock().now_us()), MemoryBus(partitions=1), MemoryBuffers()
    tapes: dict[str, Tape] = {name: [] for name in SERVICE_NAMES}
    with scratch_deployment() as deployment, closing(deployment.open_db(create=True)) as db:
        register(db, metering, clock.now_us())
        workers = []
        for name, tape in tapes.items():
            taping: Any = _Taping(bus, tape), _Taping(buffers, tape), _TapingDatabase(db, tape), clock
            service = build_service(name, cast(Any, lambda ports=Ports(*taping): ports), Config())  # noqa: B008
            workers.append(service.workers[0])
            if isinstance(service.workers[0], Admission):
                intake = service.intake
        assert intake
        for packets in laps:
            taped = len(tapes["ingest"])
            intake.accept(packets)
            tapes["ingest"][taped:] = [("await_accepted", tally_of(db).accepted)]  # the race stores them itself
            # The last service goes first, so that several batches are under way at once, as they are in processes.
            while any([worker.step(0) for worker in reversed(workers)]):  # noqa: C419
                pass
    for name, tape in tapes.items():
        (folder / f"{name}.tape").write_bytes(pickle.dumps(tape))


def play_tape(folder: Path, service: str, ports: Ports, stopped: Callable[[], bool]) -> None:
    gc.disable()
    tape: Tape = pickle.loads((folder / f"{service}.tape").read_bytes())
    with closing(ports.bus.consumer(group_of(service), tuple(INPUTS[service]))) as consumer:
        ahead: Counter[str] = Counter()  # by topic: messages that have come, less those that the tape has asked for
        methods: dict[str, Callable[..., Any]] = {
            "read": ports.buffers.read,
            "swap": ports.buffers.swap,
            "publish": ports.bus.publish,
            "commit": consumer.commit,
        }
        for name, arguments in tape:
            if name == "await_messages":
                ahead.subtract(arguments)
                while min(ahead.values()) < 0 and not stopped():
                    ahead.update([message.topic for message in consumer.poll(_POLL_LIMIT, 0.25)])
            elif name == "await_accepted":
                while tally_of(ports.db).accepted < arguments and not stopped():
                    ahead.update([message.topic for message in consumer.poll(_POLL_LIMIT, 0.25)])
            elif name == "transaction":
                kind, calls = arguments
                with getattr(ports.db, kind)() as tx:
                    for method, values in calls:
                        getattr(tx, method)(*values)
            else:
                methods[name](*arguments)
            if stopped():
                return
        while not stopped():
            time.sleep(0.1)
