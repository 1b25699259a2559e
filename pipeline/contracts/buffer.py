"""The device buffer: the one Redis record that the services of a reading share."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, NotRequired

from pydantic import Field, TypeAdapter, with_config
from typing_extensions import TypedDict

from pipeline.contracts.fields import CLOSED, Count, Milliseconds, Name, Number, SchemaVersion, Time, Values
from pipeline.contracts.stages import MEASUREMENT_TABLES, STATE_VERSION, STEPS

if TYPE_CHECKING:
    StageName = str
    TableName = str
else:
    StageName = Literal[tuple(STATE_VERSION)]
    TableName = Literal[MEASUREMENT_TABLES]

RETIRED_NAMES = ("raw_buffer", "synth_buffer", "window_buffer", "raw_last", "redis_stream_refreshed")
RETIRED_ROOT_NAMES = ("raw", "device")


@with_config(CLOSED)
class IngestBlock(TypedDict):
    ingest_time: Time
    is_valid: bool
    raw_id: Count
    process_time_ms: Milliseconds


@with_config(CLOSED)
class StreamBlock(TypedDict):
    stream_id: Count
    stream_time: Time
    process_time_ms: Milliseconds


@with_config(CLOSED)
class CalibrationBlock(TypedDict):
    calibration_time: Time
    process_time_ms: Milliseconds
    ct_ratio: Number
    calibrated_value_count: Count


@with_config(CLOSED)
class RawWriterBlock(TypedDict):
    write_time: Time
    process_time_ms: Milliseconds
    table_write_counts: dict[TableName, Count]


@with_config(CLOSED)
class SynthesisBlock(TypedDict):
    synthesis_time: Time
    process_time_ms: Milliseconds
    synthesized_variable_count: Count


@with_config(CLOSED)
class Payloads(TypedDict):
    measurements: Values
    synthesis: NotRequired[Values]
    window: NotRequired[dict[str, Any]]


@with_config(CLOSED)
class DeviceBuffer(TypedDict):
    device_id: Name
    device_time: Time
    current_stage: StageName
    ingest: IngestBlock
    stream: NotRequired[StreamBlock]
    calibration: NotRequired[CalibrationBlock]
    raw_writer: NotRequired[RawWriterBlock]
    synthesis: NotRequired[SynthesisBlock]
    buffers: Payloads
    schema_version: SchemaVersion
    state_version: Annotated[int, Field(ge=1)]


BUFFER = TypeAdapter(DeviceBuffer)


def buffer_key(device_id: str) -> str:
    return f"device_buffer:{device_id}"


def blocks_at(state_version: int) -> list[str]:
    """The services' blocks that a buffer has by then."""
    return [step.name for step in STEPS[:state_version] if step.time_field]


def ingested_buffer(device_id: str, device_time: str, measurements: Values, ingest: IngestBlock) -> DeviceBuffer:
    """The buffer as ingest creates it."""
    return {
        "device_id": device_id,
        "device_time": device_time,
        "current_stage": "ingested",
        "ingest": ingest,
        "buffers": {"measurements": measurements, "synthesis": {}, "window": {}},
        "schema_version": 1,
        "state_version": 1,
    }
