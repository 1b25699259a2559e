"""Every table. A column that ends in `_us` is an instant in microseconds since 1970."""

from pipeline.contracts.stages import MEASUREMENT_TABLES, SYNTHESIS_TABLES
from pipeline.sql.table import ColumnType, Table

_READING: dict[str, ColumnType] = {"stream_id": "integer", "device_id": "text", "device_time_us": "integer"}
_RUN: dict[str, ColumnType] = {"trace_id": "text", "device_id": "text", "stream_id": "integer"}

# The ledger

TALLY = Table(
    "tally",
    dict.fromkeys(
        (
            "id", "accepted", "waiting", "in_progress", "permanent_failed", "rejected", "duplicates",
            "last_run", "config_version",
        ),
        "integer",
    ),
    key=("id",),
)  # fmt: skip
CONFIGS = Table("configs", {"version": "integer", "created_us": "integer", "settings": "json"}, key=("version",))
PACKETS = Table("packets", {**_READING, "received_us": "integer", "measurements": "json"}, key=("stream_id",))
FINGERPRINTS = Table(
    "fingerprints",
    {"device_id": "text", "device_time_us": "integer", "digest": "integer", "stream_id": "integer"},
    key=("device_id", "device_time_us", "digest"),
)
REJECTS = Table("rejects", {"id": "integer", "received_us": "integer", "reason": "text", "packet": "blob"}, key=("id",))
WAITING = Table(
    "waiting", {"device_id": "text", "turn": "integer", "stream_id": "integer"}, key=("device_id", "turn", "stream_id")
)
HOLDERS = Table(
    "holders",
    {**_RUN, "admitted_us": "integer", "ending": "text", "again": "integer", "lifecycle": "json"},
    key=("device_id",),
)
FAILED = Table(
    "failed",
    {**_RUN, "failed_us": "integer", "failed_stage": "text", "error_code": "text", "error_message": "text"},
    key=("stream_id",),
)

# The observer's records. Their keys start with the stream, so that one reading's history needs no other index.

RUNS = Table(
    "runs",
    {
        **_RUN,
        "admitted_us": "integer",
        "ended_us": "integer",
        "terminal_status": "text",
        "failed_stage": "text",
        "retry_total": "integer",
    },
    key=("stream_id", "trace_id"),
)
EVENT_LOG = Table(
    "event_log",
    {
        **_RUN,
        "event": "text",
        "created_us": "integer",
        "terminal_status": "text",
        "cleanup_result": "text",
        "failed_stage": "text",
        "retry_count": "integer",
        "max_retry": "integer",
        "error_code": "text",
        "error_message": "text",
    },
    key=("stream_id", "trace_id", "event"),
)
TRACES = Table(
    "traces",
    {"stream_id": "integer", "trace_id": "text", "ended_us": "integer", "timeline": "json", "buffer": "blob"},
    key=("stream_id", "trace_id"),
)
WORKERS = Table(
    "workers",
    {"service": "text", "host": "text", "pid": "integer", "seen_us": "integer", "report": "json"},
    key=("service", "host", "pid"),
)

# The stages' rows

STREAMS = Table("streams", {**_READING, "trace_id": "text", "created_us": "integer"}, key=("stream_id",))

# `data` maps variable names to values, so that a new variable or formula needs no migration.
VALUE_TABLES = {
    name: Table(name, {**_READING, "trace_id": "text", "data": "json"}, key=("stream_id",))
    for name in (*MEASUREMENT_TABLES, *SYNTHESIS_TABLES)
}

TABLES = (
    TALLY, CONFIGS, PACKETS, FINGERPRINTS, REJECTS, WAITING, HOLDERS, FAILED,
    RUNS, EVENT_LOG, TRACES, WORKERS,
    STREAMS, *VALUE_TABLES.values(),
)  # fmt: skip
