"""The theatre of real processes.

Virtual services work in no time, and real ones do not. So before each act the faults' clock stands still until the
pipeline has done all that it can, and a scenario means the same on a slow machine as on a fast one.
"""

import time
from collections.abc import Callable
from contextlib import closing, suppress

from cinga.heartbeats import live_heartbeats
from cinga.injection.board import State
from cinga.injection.world import ProcessWorld
from cinga.live_scenario.devices import Devices
from cinga.runtime.pipeline import ProcessPipeline
from cinga.runtime.supervisor import Child
from pipeline.contracts.stages import INPUTS, SERVICE_NAMES, group_of
from pipeline.errors import Outage
from pipeline.ledger.admission import devices_ready
from pipeline.ledger.tally import read_tally
from pipeline.times import SECOND_US, seconds_to_us
from simulator.faults.acts import Act
from simulator.faults.traps import Trap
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
        self.reached_us: dict[float, int] = {}  # when each act's moment really came
        self._scenario = scenario
        self._pipeline = pipeline
        self._start_us = 0
        self._busy_until_us = 0
        self._twins: dict[int, Child | None] = {}  # by the process id of the frozen worker
        acts = [fault for fault in scenario.faults if isinstance(fault, Act)]
        self._act_moments = {at_sec for act in acts for at_sec in (act.at_sec, act.at_sec + act.hold_sec)}

    def raise_curtain(self, start_us: int) -> None:
        """Set the traps, and the faults' clock to `start_us`, which is the scenario's time 0."""
        self._start_us = start_us
        with self.board.edit() as state:
            state.slip_us = self.ports.clock.now_us() - start_us
            for position, fault in enumerate(self._scenario.faults):
                if isinstance(fault, Trap):
                    self.positions[state.add(fault, self._start_us).id] = position

    # For the director

    def sleep(self, duration_sec: float) -> None:
        time.sleep(min(duration_sec, _POLL_SEC))
        if self._scenario.workers > 1 and self._hand_over(self.board.look()):
            self._stop_the_clock_until(self._has_caught_up)

    def sleep_until(self, at_sec: float) -> None:
        while (ahead_us := self._start_us + seconds_to_us(at_sec) - self.board.look().now_us()) > 0:
            self.sleep(ahead_us / SECOND_US)
        if at_sec in self._act_moments and at_sec not in self.reached_us:
            self._stop_the_clock_until(self._has_caught_up)
            self.reached_us[at_sec] = self.ports.clock.now_us()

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

    def _stop_the_clock_until(self, condition: Callable[[], bool]) -> None:
        with self.board.edit() as state:
            state.stopped_us = self.ports.clock.now_us()
        deadline = time.monotonic() + _CATCH_UP_SEC
        while time.monotonic() < deadline:
            with suppress(Outage):
                if condition():
                    break
            self._hand_over(self.board.look())
            time.sleep(_POLL_SEC)
        with self.board.edit() as state:
            state.slip_us += self.ports.clock.now_us() - state.stopped_us
            state.stopped_us = 0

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
        frozen = state.frozen_pids()
        for pid in self._twins.keys() - frozen:
            if twin := self._twins.pop(pid):
                self._supervisor.dismiss([twin])
        fresh = [child for child in self._supervisor.children if child.process.pid in frozen - self._twins.keys()]
        for child in fresh:
            embedded = self._deployment.embedded_kafka
            self._twins[child.process.pid] = self._pipeline.start_child(child.name) if embedded else None
        return bool(fresh)
