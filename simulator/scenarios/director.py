"""Conducts a scenario on either runtime: inject, heal, drain, redrive, drain again, and let the housekeeper pass."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from pipeline.errors import Outage
from pipeline.ledger.requeue import failed_streams, redrive
from pipeline.ledger.tally import read_tally
from pipeline.times import seconds_to_us
from simulator.faults.acts import Act
from simulator.faults.base import Firing
from simulator.faults.runtime import World
from simulator.scenarios.model import Scenario
from simulator.scenarios.traffic import Post, Traffic

_LOOKS_PER_STAGE_TIMEOUT = 10
_PATIENCE_IN_STAGE_TIMEOUTS = 20  # a silent stage is asked again after 8 at the most


class Theatre(World, Protocol):
    """A world with the services running in it, under the traffic's metering settings and the scenario's traps."""

    grace_sec: float  # how much longer than its timers say the work may take

    def sleep(self, duration_sec: float) -> None:
        """For this long at the most."""

    def sleep_until(self, at_sec: float) -> None:
        """Until this moment of the scenario."""

    def send(self, post: Post) -> None:
        """Hand a post to its device, and return at once."""

    def is_quiet(self) -> bool:
        """Whether every post is answered, every frozen worker awake and every delayed event delivered."""

    def heal(self) -> None:
        """Disarm the traps."""


@dataclass
class Course:
    """How a run went."""

    start_us: int
    firings: list[Firing] = field(default_factory=list)  # of the acts
    healed_us: int = 0
    redriven_us: int = 0
    redriven: list[int] = field(default_factory=list)  # the streams that were permanent_failed once drained
    ended_us: int = 0
    converged: bool = False


class Director:
    def __init__(self, scenario: Scenario, traffic: Traffic, theatre: Theatre, start_us: int) -> None:
        self.course = Course(start_us)
        self._scenario = scenario
        self._traffic = traffic
        self._theatre = theatre
        self._now_us = theatre.ports.clock.now_us
        self._timeout_sec = scenario.config.observer.stage_timeout_sec
        self._patience_sec = _PATIENCE_IN_STAGE_TIMEOUTS * self._timeout_sec + sum(scenario.config.observer.backoff_sec)

    def conduct(self) -> None:
        course = self.course
        self._inject()
        self._wait_until(self._is_drained, self._scenario.heal_after_sec)
        self._theatre.heal()
        course.healed_us = self._now_us()
        # A worker that was frozen just before the healing has yet to wake.
        longest_hold_sec = max((fault.hold_sec for fault in self._scenario.faults), default=0)
        self._patience_sec += longest_hold_sec
        course.converged = self._drain() and self._redrive() and self._sweep_up()
        course.ended_us = self._now_us()

    def _inject(self) -> None:
        agenda: list[tuple[float, Callable[[], None]]] = []
        for position, fault in enumerate(self._scenario.faults):
            if isinstance(fault, Act):
                agenda.append((fault.at_sec, partial(self._begin, position, fault)))
                agenda.append((fault.at_sec + fault.hold_sec, partial(fault.end, self._theatre)))
        agenda += [(post.at_sec, partial(self._theatre.send, post)) for post in self._traffic.posts]
        for at_sec, action in sorted(agenda, key=lambda item: item[0]):
            self._theatre.sleep_until(at_sec)
            action()

    def _begin(self, position: int, act: Act) -> None:
        with suppress(Outage):  # an act that needs a server which is away does not fire
            at_us = self._now_us()
            act.begin(self._theatre)
            service, device_id = getattr(act, "service", None), getattr(act, "device_id", None)
            self.course.firings.append(Firing(position, act.kind, at_us, service, device_id))

    def _drain(self) -> bool:
        """Goes on for as long as readings keep finishing."""
        finished = -1
        while not self._wait_until(self._is_drained, self._patience_sec):
            with self._theatre.ports.db.read() as tx:
                tally = read_tally(tx)
            if tally.accepted - tally.unfinished <= finished:
                return False
            finished = tally.accepted - tally.unfinished
        return True

    def _redrive(self) -> bool:
        self.course.redriven_us = self._now_us()
        with self._theatre.ports.db.write() as tx:
            self.course.redriven = redrive(tx, failed_streams(tx))
        return self._drain()

    def _sweep_up(self) -> bool:
        """What is still there after this is for the checkers to report."""
        self._wait_until(self._is_tidy, self._patience_sec)
        return self._is_drained()

    def _wait_until(self, condition: Callable[[], bool], limit_sec: float) -> bool:
        until_us = self._now_us() + seconds_to_us(limit_sec + self._theatre.grace_sec)
        while self._now_us() < until_us:
            self._theatre.sleep(self._timeout_sec / _LOOKS_PER_STAGE_TIMEOUT)
            with suppress(Outage):
                if condition():
                    return True
        return False

    def _is_drained(self) -> bool:
        if not self._theatre.is_quiet():
            return False
        with self._theatre.ports.db.read() as tx:
            return not read_tally(tx).unfinished

    def _is_tidy(self) -> bool:
        with self._theatre.ports.db.read() as tx:
            unpublished = tx.query("SELECT 1 FROM outbox LIMIT 1")
        return not unpublished and not self._theatre.ports.buffers.device_ids() and self._theatre.is_quiet()
