"""The theatre of real processes.

Virtual services work in no time, and real ones do not. So before a fault begins or ends, the faults' clock stands
still until the pipeline has done all that it can. A scenario then means the same on a slow machine as on a fast one.
"""

import math
import time
from contextlib import closing

from cinga.heartbeats import live_heartbeats
from cinga.injection.board import NO_LIMIT_US, State
from cinga.injection.world import ProcessWorld
from cinga.live_scenario.devices import Devices
from cinga.runtime.pipeline import ProcessPipeline
from cinga.runtime.supervisor import Child
from cinga.waiting import poll
from pipeline.contracts.stages import INPUTS, SERVICE_NAMES, group_of
from pipeline.ledger.admission import devices_ready
from pipeline.ledger.tally import read_tally
from pipeline.times import SECOND_US, seconds_to_us
from simulator.faults.acts import Act
from simulator.faults.base import Trap
from simulator.scenarios.model import Scenario
from simulator.scenarios.traffic import Post

_POLL_SEC = 0.1
_CATCH_UP_SEC = 40  # then the scenario goes on regardless


class LiveTheatre(ProcessWorld):
    grace_sec = 60.0

    def __init__(self, scenario: Scenario, pipeline: ProcessPipeline) -> None:
        super().__init__(pipeline.deployment, pipeline.outside, pipeline.supervisor, pipeline.options.record)
        self.devices = self._exits.enter_context(closing(Devices(pipeline.running.ingest_url)))
        self.positions: dict[int, int] = {}  # of the traps among the scenario's faults, by the id of their injection
        self.reached_us: dict[int, int] = {}  # when each moment really came, by its time in the scenario
        self._scenario = scenario
        self._pipeline = pipeline
        self._start_us = 0
        self._busy_until_us = 0
        self._twins: dict[int, Child | None] = {}  # by the process id of the frozen worker
        timed = [fault for fault in scenario.faults if isinstance(fault, Act | Trap)]
        self._moments_us = sorted(
            {seconds_to_us(fault.at_sec + after_sec) for fault in timed for after_sec in (0, fault.for_sec or 0)}
        )

    def raise_curtain(self, start_us: int) -> None:
        """Set the traps, and the faults' clock to `start_us`, which is the scenario's time 0."""
        self._start_us = start_us
        with self.board.edit() as state:
            state.slip_us, state.limit_us = self.ports.clock.now_us() - start_us, self._next_limit_us()
            for position, fault in enumerate(self._scenario.faults):
                if isinstance(fault, Trap):
                    self.positions[state.add(fault, self._start_us).id] = position

    # For the director

    def sleep(self, duration_sec: float) -> None:
        time.sleep(min(duration_sec, _POLL_SEC))
        self._keep_pace(math.inf)

    def sleep_until(self, at_sec: float) -> None:
        while (ahead_us := self._start_us + seconds_to_us(at_sec) - self.board.look().now_us()) > 0:
            time.sleep(min(ahead_us / SECOND_US, _POLL_SEC))
            self._keep_pace(seconds_to_us(at_sec))

    def send(self, post: Post) -> None:
        self.devices.send(post)

    def is_quiet(self) -> bool:
        state = self.board.look()
        self._busy_until_us = max([self._busy_until_us, *(each.held_until_us for each in state.injections)])
        if state.now_us() < self._busy_until_us or not self.devices.all_answered():
            return False
        with self.ports.db.read() as tx:
            unfinished = read_tally(tx).unfinished
        return not unfinished and all(map(self._has_read_all, SERVICE_NAMES))

    def heal(self) -> None:
        with self.board.edit() as state:
            state.injections = []

    # Keeping pace

    def _next_limit_us(self) -> int:
        return self._start_us + self._moments_us[0] - 1 if self._moments_us else NO_LIMIT_US

    def _keep_pace(self, until_us: float) -> None:
        state = self.board.look()
        if self._hand_over(state):
            self._catch_up()
        if state.now_us() == state.limit_us and self._moments_us[0] <= until_us:
            moment_us = self._moments_us.pop(0)
            self._catch_up()
            self.reached_us[moment_us] = self.ports.clock.now_us()

    def _catch_up(self) -> None:
        with self.board.edit() as state:
            state.limit_us = state.now_us()
        poll(lambda: not self._hand_over(self.board.look()) and self._has_caught_up(), _CATCH_UP_SEC, _POLL_SEC)
        with self.board.edit() as state:
            state.slip_us, state.limit_us = self.ports.clock.now_us() - state.limit_us, self._next_limit_us()

    def _has_caught_up(self) -> bool:
        if self._depths["ingest"]:
            return True
        if self._depths["database"]:
            return self.devices.all_answered_or_refused()
        if not self.devices.all_answered():
            return False
        with self.ports.db.read() as tx:
            tally, admissible = read_tally(tx), devices_ready(tx)
            heartbeats = live_heartbeats(tx, self.ports.clock.now_us())
        if self._depths["redis"] or self._depths["kafka"]:
            # An outage that no service has felt would prove nothing.
            return not tally.unfinished or any(each.report["waits_for"] for each in heartbeats)
        if admissible and tally.in_progress < self._scenario.config.ingest.max_in_progress:
            return self._is_held_up("ingest")
        return all(self._has_read_all(name) or self._is_held_up(name) for name in SERVICE_NAMES)

    def _has_read_all(self, service: str) -> bool:
        offsets = self.ports.bus.offsets(group_of(service), tuple(INPUTS[service]))
        return all(committed >= end for committed, end in offsets.values())

    def _is_held_up(self, service: str) -> bool:
        state = self.board.look()
        return bool(self._depths[service]) or any(
            each.fault.hold_sec
            and state.now_us() < each.held_until_us
            and getattr(each.fault, "service", None) in (None, service)
            and not (each.fault.kind == "pause" and self._scenario.workers > 1)
            for each in state.injections
        )

    def _hand_over(self, state: State) -> bool:
        """True when a worker has just been frozen, so that another is to take its partitions.

        The built-in broker cannot hand them over. There a second process starts, and stays while the first is frozen.
        """
        frozen = state.frozen_pids() if self._scenario.workers > 1 else set()
        for pid in self._twins.keys() - frozen:
            if twin := self._twins.pop(pid):
                self._supervisor.dismiss([twin])
        fresh = [child for child in self._supervisor.children if child.process.pid in frozen - self._twins.keys()]
        for child in fresh:
            embedded = self._deployment.embedded_kafka
            self._twins[child.process.pid] = self._pipeline.start_child(child.name) if embedded else None
        return bool(fresh)
