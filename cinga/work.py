"""For commands that return when their work is done: a running pipeline does it, or else they do."""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager

from cinga.data_folder import locked
from cinga.deployment import Deployment
from cinga.heartbeats import live_heartbeats
from cinga.waiting import poll
from pipeline.errors import WorkError
from pipeline.ledger.requeue import unfinished_streams
from pipeline.ports import Database
from pipeline.times import SystemClock
from simulator.clocks import SkippingClock
from simulator.local import LocalPipeline

Finish = Callable[[Collection[int]], None]

_POLL_SEC = 0.1


def is_served(deployment: Deployment, db: Database) -> bool:
    """Whether `cinga run`, or services started one by one, are at work on this database."""
    if deployment.running():
        return True
    with db.read() as tx:
        return bool(live_heartbeats(tx, SystemClock().now_us()))


def wait_for(deployment: Deployment, db: Database, stream_ids: Collection[int]) -> None:
    """Until the running pipeline has brought each of these readings to an end."""

    def have_ended() -> bool:
        with db.read() as tx:
            if unfinished_streams(tx).isdisjoint(stream_ids):
                return True
        if not is_served(deployment, db):
            raise WorkError("the pipeline stopped first; what is queued is stored, and the next run takes it up")
        return False

    poll(have_ended, every_sec=_POLL_SEC)


@contextmanager
def finishing(deployment: Deployment, db: Database) -> Iterator[Finish]:
    """Yields a function that returns once the given queued readings have ended."""
    if is_served(deployment, db):
        yield lambda stream_ids: wait_for(deployment, db, stream_ids)
        return
    with locked(deployment.data_dir), closing(LocalPipeline(db, deployment.config, SkippingClock())) as pipeline:

        def drain(_: Collection[int]) -> None:
            with pipeline.one_commit():
                pipeline.drain()

        yield drain
