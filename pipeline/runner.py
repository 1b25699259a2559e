"""The one runner behind all six stages.

For each batch: read the buffers, apply the stage's function to each reading, write the rows in one transaction,
swap the buffers in one call, publish, commit the offsets. A crash after any of these steps repeats the batch, and
each step is harmless to repeat.
"""

from collections.abc import Iterable

from pipeline.contracts.events import Event
from pipeline.contracts.stages import RETRY_REQUESTED
from pipeline.messages import Inbox, run_of
from pipeline.ports import Ports
from pipeline.runs import Run
from pipeline.stage import Stage
from pipeline.stage_work import StageWork
from pipeline.worker import Stats


class Runner:
    """Feeds a stage's work from the bus."""

    def __init__(self, stage: Stage, ports: Ports, batch_size: int, stats: Stats) -> None:
        self._inbox = Inbox(stage.name, ports.bus, batch_size, stats)
        self._work = StageWork(stage, ports, stats)

    def step(self, wait_sec: float) -> bool:
        if not self._inbox.fill(wait_sec):
            return False
        self._inbox.finish(self._work.serve(requests_in(self._inbox.events)))
        return True

    def due_us(self) -> None:
        """A stage has no timers."""

    def close(self) -> None:
        self._inbox.consumer.close()


def requests_in(events: Iterable[Event]) -> dict[Run, int]:
    """Each run that the events ask for, once, with the highest retry count among them."""
    retry_counts: dict[Run, int] = {}
    for event in events:
        run = run_of(event)
        if event.event == RETRY_REQUESTED:
            retry_counts[run] = max(event.data["retry_count"], retry_counts.get(run, 0))
        elif not event.data.get("resend"):
            retry_counts.setdefault(run, 0)
    return retry_counts
