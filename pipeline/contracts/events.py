"""The events: one envelope, and the `data` that each event puts in it."""

from typing import TYPE_CHECKING, Any, Generic, Literal, NotRequired, TypeVar

from pydantic import TypeAdapter, with_config
from typing_extensions import TypedDict

from pipeline.contracts import stages
from pipeline.contracts.fields import CLOSED, OPEN, Count, Milliseconds, Name, Number, SchemaVersion, Time

if TYPE_CHECKING:
    TargetStage = str
else:
    TargetStage = Literal[stages.STAGE_NAMES]


@with_config(CLOSED)
class Meta(TypedDict):
    schema_version: SchemaVersion
    trace_id: Name
    producer_service: Name
    produced_at: Time
    process_ms: NotRequired[Milliseconds]


@with_config(CLOSED)
class Context(TypedDict):
    device_id: Name
    stream_id: Count


@with_config(CLOSED)
class Error(TypedDict):
    error_code: Name
    error_message: str
    retryable: bool


@with_config(OPEN)
class Accepted(TypedDict):
    resend: NotRequired[bool]


@with_config(OPEN)
class Attempt(TypedDict):
    """A stage echoes the count of the request that it answers, so that a failure spends the budget once."""

    retry_count: NotRequired[Count]


@with_config(OPEN)
class RuleCompleted(Attempt):
    result: Literal["success"]


@with_config(CLOSED)
class Duplicate(TypedDict):
    existing_stream_id: Count
    incoming_stream_id: Count
    action: Literal["keep_existing_buffer"]


@with_config(CLOSED)
class Replaced(TypedDict):
    old_stream_id: Count
    new_stream_id: Count
    old_status: Name
    stale_timeout_sec: Number
    reason: Name


@with_config(CLOSED)
class RetryRequested(TypedDict):
    target_stage: TargetStage
    retry_count: Count
    max_retry: Count
    backoff_sec: Number
    reason: str


@with_config(CLOSED)
class Escalated(TypedDict):
    failed_stage: TargetStage
    retry_count: Count
    max_retry: Count
    status: Literal["permanent_failed"]


@with_config(CLOSED)
class CleanupCompleted(TypedDict):
    terminal_status: Literal["completed", "permanent_failed"]
    buffer_key: str
    cleanup_result: Literal["deleted", "not_found"]


NameT = TypeVar("NameT")
DataT = TypeVar("DataT")
ErrorT = TypeVar("ErrorT")


@with_config(CLOSED)
class Envelope(TypedDict, Generic[NameT, DataT, ErrorT]):
    event: NameT
    meta: Meta
    context: Context
    data: DataT
    error: ErrorT


Event = Envelope[str, dict[str, Any], Error | None]

# Event name -> the models of its `data` and its `error`.
EVENT_PARTS: dict[str, tuple[Any, Any]] = {
    **{step.success: (Attempt, None) for step in stages.STEPS},
    **{step.failure: (Attempt, Error) for step in stages.STEPS if step.failure},
    stages.ACCEPTED: (Accepted, None),
    stages.STEPS[-1].success: (RuleCompleted, None),
    stages.DUPLICATE: (Duplicate, None),
    stages.REPLACED: (Replaced, None),
    stages.RETRY_REQUESTED: (RetryRequested, None),
    stages.ESCALATED: (Escalated, Error),
    stages.CLEANUP: (CleanupCompleted, None),
}

_models: dict[str, TypeAdapter[Event]] = {}


def event_model(name: str) -> TypeAdapter[Event]:
    """The model of one event. Each is built on first use, since a service reads only a few."""
    if name not in _models:
        data, error = EVENT_PARTS[name]
        _models[name] = TypeAdapter(Envelope[Literal[name], data, error])  # type: ignore[valid-type]
    return _models[name]
