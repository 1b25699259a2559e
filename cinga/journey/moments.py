"""A run's events, each told in a sentence."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pipeline.contracts.stages import ACCEPTED, CLEANUP, ESCALATED, POSITION, REPLACED, RETRY_REQUESTED, STEPS
from pipeline.ledger.release import Ending
from pipeline.times import parse_time

Kind = Literal["passed", "failed", "retry", "replaced", "escalated", "cleanup"]

_SERVICE_OF = {event: step.name for step in STEPS for event in (step.success, step.failure) if event}


@dataclass
class Moment:
    at_us: int
    service: str
    event: str
    kind: Kind
    text: str
    process_ms: float | None = None


def moments_of(timeline: Iterable[Sequence[Any]]) -> list[Moment]:
    """In the order in which they happened: the observer hears them on several topics, in any order."""
    moments = [
        Moment(parse_time(at), _SERVICE_OF.get(event, "observer"), event, *_told(event, data, error), process_ms)
        for event, at, process_ms, data, error in timeline
    ]
    return sorted(moments, key=lambda moment: (moment.at_us, POSITION.get(moment.service, len(STEPS))))


def ending_moments(ending: Ending, cleanup_result: str, at_us: int) -> list[Moment]:
    if ending.status == "replaced":
        text = f"stuck at {ending.stage}: a newer reading takes the buffer, and this one queues again"
        return [Moment(at_us, "observer", REPLACED, "replaced", text)]
    buffer = "buffer deleted" if cleanup_result == "deleted" else "no buffer was left"
    cleanup = Moment(at_us, "observer", CLEANUP, "cleanup", f"{buffer}, device released")
    if ending.status == "completed":
        return [cleanup]
    return [Moment(at_us, "observer", ESCALATED, "escalated", f"{ending.error_code}: {ending.error_message}"), cleanup]


def _told(event: str, data: dict[str, Any], error: dict[str, Any] | None) -> tuple[Kind, str]:
    if event == REPLACED:
        found = "another stream's" if data["old_status"] == "in_progress" else data["old_status"]
        return "replaced", f"the buffer was {found}: rebuilt from the stored packet"
    if event == RETRY_REQUESTED:
        if data["reason"].endswith("received"):
            budget = f"retry {data['retry_count']} of {data['max_retry']}"
            return "retry", f"{budget} to {data['target_stage']}, after {data['backoff_sec']:g} s"
        return "retry", f"asks {data['target_stage']} again, at no cost to the budget ({data['reason']})"
    retry_count = 0 if event == ACCEPTED else data.get("retry_count", 0)  # ingest is never retried
    if error:
        return "failed", f"attempt {retry_count + 1}: {error['error_code']}: {error['error_message']}"
    return "passed", f"passed on attempt {retry_count + 1}" if retry_count else ""
