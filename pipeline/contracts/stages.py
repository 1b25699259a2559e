"""The contracts' tables: transitions, events, retry routes and ownership. All else is derived from these."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import Any

MEASUREMENT_TABLES = tuple(
    f"measurements_{kind}" for kind in ("voltage", "current", "power", "energy", "device", "register")
)
SYNTHESIS_TABLES = tuple(f"synthesis_{kind}" for kind in ("voltage", "current", "power", "energy"))


@dataclass(frozen=True)
class Step:
    """One service on a reading's way."""

    name: str
    leaves: str | None  # `current_stage` after it; None leaves stage and version as they are
    success: str
    failure: str | None = None
    retry_topic: str | None = None
    time_field: str | None = None  # in the buffer block of the same name
    tables: tuple[str, ...] = ()  # the SQL tables that it alone writes


STEPS = (
    Step("ingest", "ingested", "ingest.accepted.v1", time_field="ingest_time"),
    Step("stream", "streamed", "stream.created.v1", "stream.failed.v1",
         "cinga.stream.retry", "stream_time", ("streams",)),
    Step("calibration", "calibrated", "calibration.ready.v1", "calibration.failed.v1",
         "cinga.calibration.retry", "calibration_time"),
    Step("raw_writer", "raw_persisted", "raw.persisted.v1", "raw.failed.v1",
         "cinga.raw-writer.retry", "write_time", MEASUREMENT_TABLES),
    Step("synthesis", "synthesized", "synth.ready.v1", "synth.failed.v1",
         "cinga.synthesis.retry", "synthesis_time", SYNTHESIS_TABLES),
    Step("window", "windowed", "window.ready.v1", "window.failed.v1",
         "cinga.window.retry",
         tables=("windows", "window_samples", "window_layouts", "window_counters", "window_devices")),
    Step("rule", None, "rule.completed.v1", "rule.failed.v1",
         "cinga.rule.retry", tables=("rule_states", "alarms")),
)  # fmt: skip

# A step's position is also the `state_version` that it starts from: ingest leaves 1, and stream is at position 1.
POSITION = {step.name: position for position, step in enumerate(STEPS)}
STATE_VERSION = {step.leaves: position + 1 for position, step in enumerate(STEPS) if step.leaves}
STAGE_NAMES = tuple(step.name for step in STEPS[1:])
SERVICE_NAMES = (*POSITION, "observer")

ACCEPTED = STEPS[0].success
DUPLICATE = "observer.buffer.duplicate.v1"
REPLACED = "observer.buffer.replaced.v1"
RETRY_REQUESTED = "observer.retry.requested.v1"
ESCALATED = "observer.escalated.v1"
CLEANUP = "observer.cleanup.completed.v1"

DEAD_LETTER_TOPIC = "cinga.dlq"
RETRY_HEADERS = ("x-trace-id", "x-stream-id", "x-target-stage", "x-retry-count", "x-max-retry")
BUFFER_MISMATCH = "BUFFER_MISMATCH"
MAX_RETRY_EXCEEDED = "MAX_RETRY_EXCEEDED"


@cache
def topic_of(event: str) -> str:
    return "cinga." + event.removesuffix(".v1")


def group_of(service: str) -> str:
    return f"cinga.{service}"


def retry_headers(trace_id: str, stream_id: int, request: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
    values = (trace_id, stream_id, request["target_stage"], request["retry_count"], request["max_retry"])
    return tuple(zip(RETRY_HEADERS, map(str, values), strict=True))


def _routes(*events: str | None) -> dict[str, str]:
    return {topic_of(event): event for event in events if event}


# For each service, the topics that it reads and the one event that each of them carries.
INPUTS: dict[str, dict[str, str]] = {
    "ingest": _routes(CLEANUP, REPLACED),
    **{
        step.name: _routes(STEPS[position - 1].success) | {step.retry_topic: RETRY_REQUESTED}
        for position, step in enumerate(STEPS)
        if step.retry_topic
    },
    "observer": _routes(*(event for step in STEPS for event in (step.success, step.failure))),
}
TOPIC_EVENTS = _routes(DUPLICATE, ESCALATED) | {
    topic: event for routes in INPUTS.values() for topic, event in routes.items()
}
TOPICS = (*TOPIC_EVENTS, DEAD_LETTER_TOPIC)


class Access(StrEnum):
    WRITES = "writes"
    UPDATES = "updates"


_PROGRESS = {step.name: Access.UPDATES for step in STEPS if step.leaves} | {"ingest": Access.WRITES}

# Field or block -> the services that may change it. Every other service only reads it.
OWNERSHIP: dict[str, dict[str, Access]] = {
    "device_id": {"ingest": Access.WRITES},
    "device_time": {"ingest": Access.WRITES},
    "current_stage": _PROGRESS,
    "ingest": {"ingest": Access.WRITES},
    "stream": {"stream": Access.WRITES},
    "calibration": {"calibration": Access.WRITES},
    "raw_writer": {"raw_writer": Access.WRITES},
    "synthesis": {"synthesis": Access.WRITES},
    "buffers.measurements": {"ingest": Access.WRITES, "calibration": Access.UPDATES},
    "buffers.synthesis": {"synthesis": Access.WRITES},
    "buffers.window": {"window": Access.WRITES},
    "schema_version": {"ingest": Access.WRITES},
    "state_version": _PROGRESS,
}


def owned_by(service: str) -> frozenset[str]:
    return frozenset(path for path, owners in OWNERSHIP.items() if service in owners)
