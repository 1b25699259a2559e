"""What the console's buttons do. Faults go through the injector, which guards the outside servers."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from cinga.console.lane import Lane
from cinga.injection import Injector
from cinga.journey.example import ExampleMeter
from pipeline.ledger.requeue import failed_streams, redrive
from pipeline.ledger.tally import read_tally

Count = Annotated[int, Field(ge=0, lt=2**63)]  # as SQL can hold it

_REDRIVE_CHUNK = 2_000  # for each transaction, so that the pipeline is not locked out for long


class Order(BaseModel):
    """An action's body. Without its id or stage, an action applies to all."""

    model_config = ConfigDict(extra="forbid")

    stream_id: Count | None = None
    fault: dict[str, Any] = {}  # as a `[[faults]]` table of a scenario
    fault_id: int | None = None
    hold: bool = False
    stage: str | None = None


def _example(lane: Lane, order: Order) -> object:
    meter = ExampleMeter(lane.deployment, lane.db)
    meter.release()
    return {"stream_id": meter.send_held() if order.hold else meter.send()}


def _release(lane: Lane, order: Order) -> object:
    ExampleMeter(lane.deployment, lane.db).release(order.stage)
    return {}


def _resend(lane: Lane, _: Order) -> object:
    with lane.db.read() as tx:
        newest = read_tally(tx).accepted
    return {"stream_id": newest, "answer": ExampleMeter(lane.deployment, lane.db).resend(newest)}


def _inject(lane: Lane, order: Order) -> object:
    return {"fault_id": Injector(lane.deployment).start(order.fault).id}


def _heal(lane: Lane, order: Order) -> object:
    return {"healed": len(Injector(lane.deployment).heal(order.fault_id))}


def _redrive(lane: Lane, order: Order) -> object:
    with lane.db.read() as tx:
        stream_ids = failed_streams(tx) if order.stream_id is None else [order.stream_id]
    redriven = 0
    for start in range(0, len(stream_ids), _REDRIVE_CHUNK):
        with lane.db.write() as tx:
            redriven += len(redrive(tx, stream_ids[start : start + _REDRIVE_CHUNK]))
    return {"redriven": redriven}


ACTIONS: dict[str, Callable[[Lane, Order], object]] = {
    "example": _example,
    "release": _release,
    "resend": _resend,
    "inject": _inject,
    "heal": _heal,
    "redrive": _redrive,
}
