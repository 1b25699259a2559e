"""The device buffer: the one Redis record that the services of a reading share."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import UNSET, Meta, Raw, UnsetType
from msgspec.json import Decoder

from pipeline.contracts.codec import encode
from pipeline.contracts.fields import Closed, Count, Milliseconds, Name, Number, SchemaVersion, Time, Values
from pipeline.contracts.stages import MEASUREMENT_TABLES, STATE_VERSION, STEPS

if TYPE_CHECKING:
    StageName = str
    TableName = str
else:
    StageName = Literal[tuple(STATE_VERSION)]
    TableName = Literal[MEASUREMENT_TABLES]

RETIRED_NAMES = ("raw_buffer", "synth_buffer", "window_buffer", "raw_last", "redis_stream_refreshed")
RETIRED_ROOT_NAMES = ("raw", "device")


class IngestBlock(Closed):
    ingest_time: Time
    is_valid: bool
    raw_id: Count
    process_time_ms: Milliseconds


class StreamBlock(Closed):
    stream_id: Count
    stream_time: Time
    process_time_ms: Milliseconds


class CalibrationBlock(Closed):
    calibration_time: Time
    process_time_ms: Milliseconds
    ct_ratio: Number
    calibrated_value_count: Count


class RawWriterBlock(Closed):
    write_time: Time
    process_time_ms: Milliseconds
    table_write_counts: dict[TableName, Count]


class SynthesisBlock(Closed):
    synthesis_time: Time
    process_time_ms: Milliseconds
    synthesized_variable_count: Count


class Payloads(Closed):
    measurements: Values
    synthesis: Values = {}
    window: dict[str, Any] = {}


class DeviceBuffer(Closed, kw_only=True):
    device_id: Name
    device_time: Time
    current_stage: StageName
    ingest: IngestBlock
    stream: StreamBlock | UnsetType = UNSET
    calibration: CalibrationBlock | UnsetType = UNSET
    raw_writer: RawWriterBlock | UnsetType = UNSET
    synthesis: SynthesisBlock | UnsetType = UNSET
    buffers: Payloads
    schema_version: SchemaVersion
    state_version: Annotated[int, Meta(ge=1)]


decode_buffer = Decoder(DeviceBuffer).decode


def buffer_key(device_id: str) -> str:
    return f"device_buffer:{device_id}"


def blocks_at(state_version: int) -> list[str]:
    """The services' blocks that a buffer has by then."""
    return [step.name for step in STEPS[:state_version] if step.time_field]


def ingested_buffer(device_id: str, device_time: str, measurements: str, ingest: dict[str, Any]) -> bytes:
    """The buffer as ingest creates it. `measurements` is JSON."""
    return encode(
        {
            "device_id": device_id,
            "device_time": device_time,
            "current_stage": "ingested",
            "ingest": ingest,
            "buffers": {"measurements": Raw(measurements), "synthesis": {}, "window": {}},
            "schema_version": 1,
            "state_version": 1,
        }
    )
