"""What the console's buttons do."""

from collections.abc import Callable
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from cinga.console.lane import Lane
from cinga.deployment import Running
from cinga.journey.example import resend, send_example
from pipeline.errors import WorkError
from pipeline.ledger.requeue import failed_streams, redrive
from pipeline.ledger.tally import read_tally

StreamId = Annotated[int, Field(ge=0, lt=2**63)]
STREAM_ID: TypeAdapter[int] = TypeAdapter(StreamId)

_REDRIVE_CHUNK = 2_000  # for each transaction, so that the pipeline is not locked out for long


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid")

    stream_id: StreamId | None = None


def _example(lane: Lane, _: Order) -> object:
    return {"stream_id": send_example(lane.db, _running(lane))}


def _resend(lane: Lane, order: Order) -> object:
    """The named reading's packet, or else the newest."""
    with lane.db.read() as tx:
        stream_id = order.stream_id or read_tally(tx).accepted
    return {"stream_id": stream_id, "answer": resend(lane.db, _running(lane), stream_id)}


def _redrive(lane: Lane, order: Order) -> object:
    """The named reading, or else all that have failed."""
    with lane.db.read() as tx:
        stream_ids = failed_streams(tx) if order.stream_id is None else [order.stream_id]
    redriven = 0
    for start in range(0, len(stream_ids), _REDRIVE_CHUNK):
        with lane.db.write() as tx:
            redriven += len(redrive(tx, stream_ids[start : start + _REDRIVE_CHUNK]))
    return {"redriven": redriven}


def _running(lane: Lane) -> Running:
    if running := lane.deployment.running():
        return running
    raise WorkError("the pipeline is not running")


ACTIONS: dict[str, Callable[[Lane, Order], object]] = {"example": _example, "resend": _resend, "redrive": _redrive}
