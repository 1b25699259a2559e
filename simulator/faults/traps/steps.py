"""Traps that fire between two steps of a worker."""

from typing import Literal

from pipeline.errors import Outage
from simulator.faults.base import Duration, Server, Times, Trap
from simulator.faults.runtime import Site

# A runner's steps, in order: take a batch, read its buffers, commit rows, write buffers, publish, commit offsets.
Step = Literal["consume", "read", "sql", "swap", "publish", "commit"]


class StepTrap(Trap):
    def follows(self, step: Step) -> bool:
        raise NotImplementedError

    def strike(self, site: Site) -> None:
        raise NotImplementedError


class _AfterStep(StepTrap):
    after: Literal[Step, "any"] = "any"

    def follows(self, step: Step) -> bool:
        return self.after in ("any", step)


class Crash(_AfterStep):
    """A service's process dies between two steps, and is started again."""

    kind = "crash"
    count: Times | None = 1

    def strike(self, site: Site) -> None:
        site.process.crash()


class _Holding(_AfterStep):
    after: Literal[Step, "any"] = "consume"
    delay_sec: Duration

    @property
    def hold_sec(self) -> float:
        return self.delay_sec

    def strike(self, site: Site) -> None:
        site.process.sleep(self.delay_sec)


class Slow(_Holding):
    """Each batch takes `delay_sec` longer."""

    kind = "slow"
    delay_sec: Duration = 3


class Hang(_Holding):
    """A worker blocks for `delay_sec` with its batch in hand, and keeps its partitions."""

    kind = "hang"
    count: Times | None = 1
    delay_sec: Duration = 60


class Pause(_Holding):
    """A process freezes for `delay_sec`, loses its partitions, and wakes as a zombie with its old batch."""

    kind = "pause"
    after: Literal[Step, "any"] = "read"
    count: Times | None = 1
    delay_sec: Duration = 60

    def strike(self, site: Site) -> None:
        site.process.pause(self.delay_sec)


class LostReply(StepTrap):
    """A server applies a write, and its reply never arrives."""

    kind = "lost-reply"
    server: Server
    count: Times | None = 1

    def follows(self, step: Step) -> bool:
        return step == {"redis": "swap", "kafka": "publish", "database": "sql"}[self.server]

    def strike(self, site: Site) -> None:
        raise Outage(f"{self.server}: the reply was lost")
