"""The events: one envelope, and the `data` that each event puts in it."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from msgspec import UNSET, UnsetType, convert
from msgspec.json import Decoder

from pipeline.contracts import stages
from pipeline.contracts.fields import Closed, Count, Milliseconds, Name, Number, Open, SchemaVersion, Time

if TYPE_CHECKING:
    TargetStage = str
else:
    TargetStage = Literal[stages.STAGE_NAMES]


class Meta(Closed):
    schema_version: SchemaVersion
    trace_id: Name
    producer_service: Name
    produced_at: Time
    process_ms: Milliseconds | UnsetType = UNSET


class Context(Closed):
    device_id: Name
    stream_id: Count


class Error(Closed):
    error_code: Name
    error_message: str
    retryable: bool


class Accepted(Open):
    resend: bool = False


class Attempt(Open):
    """A stage echoes the count of the request that it answers, so that a failure spends the budget once."""

    retry_count: Count | UnsetType = UNSET


class RuleCompleted(Attempt, kw_only=True):
    result: Literal["success"]


class Duplicate(Closed):
    existing_stream_id: Count
    incoming_stream_id: Count
    action: Literal["keep_existing_buffer"]


class Replaced(Closed):
    old_stream_id: Count
    new_stream_id: Count
    old_status: Name
    stale_timeout_sec: Number
    reason: Name


class RetryRequested(Closed):
    target_stage: TargetStage
    retry_count: Count
    max_retry: Count
    backoff_sec: Number
    reason: str


class Escalated(Closed):
    failed_stage: TargetStage
    retry_count: Count
    max_retry: Count
    status: Literal["permanent_failed"]


class CleanupCompleted(Closed):
    terminal_status: Literal["completed", "permanent_failed"]
    buffer_key: str
    cleanup_result: Literal["deleted", "not_found"]


NameT = TypeVar("NameT")
DataT = TypeVar("DataT")
ErrorT = TypeVar("ErrorT")


class Envelope(Closed, Generic[NameT, DataT, ErrorT]):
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


@cache
def event_model(name: str) -> Any:
    data, error = EVENT_PARTS[name]
    return Envelope[Literal[name], data, error]  # type: ignore[valid-type]


def event_decoder(name: str) -> Callable[[bytes], Event]:
    """`data` is checked and stays a dictionary, so that a trace keeps what a stage has added to it."""
    data, error = EVENT_PARTS[name]
    decode = Decoder(Envelope[Literal[name], dict[str, Any], error]).decode  # type: ignore[valid-type]

    def decode_event(text: bytes) -> Event:
        event: Event = decode(text)
        convert(event.data, data)
        return event

    return decode_event
