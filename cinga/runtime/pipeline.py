"""A whole pipeline on real processes, as `cinga run`, the demo, live scenarios and the benchmarks start it."""

import re
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from cinga.data_folder import Running, announce, locked
from cinga.deployment import Deployment, reachable
from cinga.heartbeats import live_heartbeats
from cinga.injection.board import Board, State
from cinga.injection.conductor import Conductor
from cinga.injection.world import ProcessWorld
from cinga.runtime.launch import Launch
from cinga.runtime.listening import listen, url_of
from cinga.runtime.logs import shared_log
from cinga.runtime.supervisor import Child, Supervisor
from cinga.settings import apply_settings
from cinga.waiting import poll
from pipeline.contracts.stages import SERVICE_NAMES
from pipeline.errors import InputError, WorkError
from pipeline.ledger.tally import Tally, read_tally
from pipeline.sql.migrations import erase
from pipeline.times import SystemClock
from services.registry import load_stand_in
from simulator.faults.base import Server
from simulator.recording import FileRecording

T = TypeVar("T")

_START_SEC = 60
_DRAIN_SEC = 5
_ADDRESS = re.compile(r"[\d.]+:(?P<port>\d+)")


@dataclass(frozen=True)
class RunOptions:
    devices: int = 0
    interval_sec: float = 2
    seed: int = 1
    host: str = "127.0.0.1"
    port: int = 0
    console_port: int = 0
    token: str | None = None
    workers: int = 1
    partitions: int = 4
    fresh: bool = False
    record: Path | None = None
    stand_ins: Sequence[Path] = ()
    without: Sequence[str] = ()  # services that the user runs
    allow_outside_faults: bool = False


class ProcessPipeline:
    """Entering starts every process and waits until each reports. Leaving stops them all."""

    def __init__(self, deployment: Deployment, options: RunOptions) -> None:
        self.deployment = deployment  # once entered, with the embedded servers' addresses
        self.options = options
        self.log_path = deployment.data_dir / "cinga.log"
        servers: dict[Server, str | None] = {
            "kafka": deployment.kafka,
            "redis": deployment.redis,
            "database": deployment.db,
        }
        self.outside = [server for server, address in servers.items() if address]
        self._exits = ExitStack()
        self._announcing = threading.Lock()

    def __enter__(self) -> "ProcessPipeline":
        self._check_options()
        with ExitStack() as exits:
            self._exits = exits
            self._start()
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def finish(self) -> Tally:
        """End the faults, stop the fleet, and give the readings under way a moment to complete."""
        self._conductor.close()
        self.supervisor.stop({"fleet"})
        poll(lambda: not self.tally().unfinished, _DRAIN_SEC)
        return self.tally()

    def stop_services(self) -> None:
        """The servers stay."""
        self.supervisor.stop({"fleet", "console", *SERVICE_NAMES})

    def tally(self) -> Tally:
        with self.db.read() as tx:
            return read_tally(tx)

    def _check_options(self) -> None:
        self.deployment = replace(
            self.deployment, config_source=self.deployment.config_source and self.deployment.config
        )
        if self.options.workers > 1 and not self.deployment.kafka:
            raise InputError("--workers needs --kafka: the built-in broker is too slow to hand partitions over")
        for path in self.options.stand_ins:
            load_stand_in(path)

    def _start(self) -> None:
        options, given, enter = self.options, self.deployment, self._exits.enter_context
        enter(locked(given.data_dir))
        ingest = enter(listen(options.host, options.port, "--port", options.token))
        console = enter(listen("127.0.0.1", options.console_port, "--console-port"))
        self.supervisor = enter(closing(Supervisor(enter(shared_log(self.log_path)), self._announce)))
        broker = None if given.kafka else self._start_server("broker")
        redis = None if given.redis else self._start_server("redis")
        if options.record:
            FileRecording(options.record, fresh=True).close()
        with reachable():
            self._prepare_database()
            self.deployment = replace(
                given,
                kafka=given.kafka or self._address_of(broker),
                redis=given.redis or f"redis://{self._address_of(redis)}",
                embedded_kafka=not given.kafka,
            )
            self.deployment.check_servers(options.partitions)
        self.running = Running(
            ingest_url=url_of(ingest),
            console_url=url_of(console),
            kafka=str(self.deployment.kafka),
            redis=str(self.deployment.redis),
            db=given.db,
            embedded_kafka=bool(broker),
            embedded_redis=bool(redis),
            token=options.token,
        )
        self.launch = Launch(
            data_dir=str(given.data_dir),
            running=self.running,
            settings=given.config.model_dump(exclude={"defaults", "devices"}),
            ingest_descriptor=ingest.fileno(),
            console_descriptor=console.fileno(),
            record=str(options.record.absolute()) if options.record else None,
            devices=options.devices,
            interval_sec=options.interval_sec,
            seed=options.seed,
            stand_ins=[str(path) for path in options.stand_ins],
        )
        self._exits.callback(self.stop_services)
        self._conductor = enter(closing(self._start_conductor()))
        services = [self.start_child(name) for name in SERVICE_NAMES * options.workers if name not in options.without]
        self.start_child("console")
        if options.devices:
            self.start_child("fleet")
        for service in services:
            self._await_start(service, self._has_reported)

    def start_child(self, name: str) -> Child:
        descriptors = {"ingest": [self.launch.ingest_descriptor], "console": [self.launch.console_descriptor]}
        child = Child(name, ["cinga.runtime.child", name], self.launch.environment(), descriptors.get(name, ()))
        self.supervisor.start(child)
        self._announce()
        return child

    def _start_conductor(self) -> Conductor:
        options, board = self.options, Board(self.deployment.data_dir)
        services = [name for name in SERVICE_NAMES if name not in options.without]
        protected = [] if options.allow_outside_faults else self.outside
        board.open(State(services=services, devices=options.devices, protected=[*protected]))
        return Conductor(board, ProcessWorld(self.deployment, self.outside, self.supervisor, options.record))

    def _start_server(self, name: str) -> Child:
        return self.supervisor.start(Child(name, ["cinga.embedded", name]))

    def _address_of(self, server: Child | None) -> str:
        assert server
        address = self._await_start(server, lambda child: _ADDRESS.fullmatch(child.last_words))
        server.arguments += ["--port", address["port"]]  # a restart keeps the address
        return address[0]

    def _prepare_database(self) -> None:
        self.db = self._exits.enter_context(closing(self.deployment.open_db(create=True)))
        if self.options.fresh:
            erase(self.db, SystemClock().now_us())
        fleet = None
        if self.options.devices:
            from simulator.fleet.model import Fleet

            fleet = Fleet(self.options.devices, self.options.seed, self.options.interval_sec).settings()
        apply_settings(self.deployment, self.db, fleet)

    def _has_reported(self, service: Child) -> bool:
        with self.db.read() as tx:
            return any(each.pid == service.process.pid for each in live_heartbeats(tx, SystemClock().now_us()))

    def _await_start(self, child: Child, is_up: Callable[[Child], T | None]) -> T:
        def look() -> T | None:
            if child.early_failures > 1:
                raise failure
            return is_up(child)

        failure = WorkError(f"{child.name} does not start: see {self.log_path}")
        if not (found := poll(look, _START_SEC)):
            raise failure
        return found

    def _announce(self) -> None:
        with self._announcing:
            if hasattr(self, "launch"):
                self.running.pids = self.supervisor.pids()
                announce(self.deployment.data_dir, self.running)
