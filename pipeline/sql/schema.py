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
REJECTS = Table(
    "rejects",
    {"id": "integer", "received_us": "integer", "reason": "text", "packet": "blob", "digest": "integer"},
    key=("id",),
    indexes=(("digest",),),
)
WAITING = Table(
    "waiting", {"device_id": "text", "turn": "integer", "stream_id": "integer"}, key=("device_id", "turn", "stream_id")
)
HOLDERS = Table(
    "holders",
    {**_RUN, "admitted_us": "integer", "ending": "json", "again": "integer", "lifecycle": "json"},
    key=("device_id",),
)
SETBACKS = Table("setbacks", {"device_id": "text"}, key=("device_id",))  # whose open run has needed a retry
FAILED = Table(
    "failed",
    {**_RUN, "failed_us": "integer", "failed_stage": "text", "error_code": "text", "error_message": "text"},
    key=("stream_id",),
)

# The observer's records. A key that starts with the stream finds one reading's history without another index.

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
TRACES = Table("traces", {"trace_id": "text", "timeline": "json", "buffer": "blob"}, key=("trace_id",))
OUTBOX = Table("outbox", {"id": "text", "created_us": "integer", "endings": "blob"}, key=("id",))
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

# A sample's `data` is its values as little-endian doubles, and its layout lists their names.
WINDOW_SAMPLES = Table(
    "window_samples",
    {**_READING, "layout": "integer", "data": "blob", "counter": "blob"},
    key=("device_id", "device_time_us", "stream_id"),
)
WINDOW_LAYOUTS = Table(
    "window_layouts", {"device_id": "text", "layout": "integer", "names": "json"}, key=("device_id", "layout")
)
WINDOWS = Table(
    "windows",
    {
        "device_id": "text", "start_us": "integer", "samples": "integer", "first_us": "integer", "last_us": "integer",
        "names": "json", "statistics": "blob", "power": "blob",
    },
    key=("device_id", "start_us"),
)  # fmt: skip
WINDOW_COUNTERS = Table(
    "window_counters",
    {"device_id": "text", "start_us": "integer", "state": "json", "spans": "json"},
    key=("device_id", "start_us"),
)
WINDOW_DEVICES = Table(
    "window_devices",
    {
        "device_id": "text", "timezone": "text", "oldest_us": "integer", "newest_us": "integer", "silent_us": "integer",
        "previous_us": "integer", "layout": "integer", "open_samples": "integer", "open_windows": "json",
    },
    key=("device_id",),
)  # fmt: skip

RULE_STATES = Table(
    "rule_states",
    {**_READING, "trace_id": "text", "rules": "json", "events": "json"},  # of the newest reading judged
    key=("device_id",),
)
ALARMS = Table(
    "alarms",
    {**_READING, "rule": "text", "event_type": "text", "variable": "text", "value": "real"},
    key=("device_id", "device_time_us", "stream_id", "rule"),
)

TABLES = (
    TALLY, CONFIGS, PACKETS, FINGERPRINTS, REJECTS, WAITING, HOLDERS, SETBACKS, FAILED,
    RUNS, EVENT_LOG, TRACES, OUTBOX, WORKERS,
    STREAMS, *VALUE_TABLES.values(),
    WINDOW_SAMPLES, WINDOW_LAYOUTS, WINDOWS, WINDOW_COUNTERS, WINDOW_DEVICES, RULE_STATES, ALARMS,
)  # fmt: skip
