"""What can be counted in a run. A scenario's `[expect]` names these, and `simulate` adds them up."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pipeline.contracts.stages import (
    CLEANUP,
    DEAD_LETTER_TOPIC,
    MAX_RETRY_EXCEEDED,
    REPLACED,
    RETRY_REQUESTED,
    STEPS,
    topic_of,
)
from pipeline.ledger.tally import read_tally
from simulator.checkers.evidence import Evidence

Counter = Callable[[Evidence], int]


class Path(NamedTuple):
    about: str
    count: Counter


def _sql(query: str) -> Counter:
    return lambda evidence: evidence.count(query)


def _events(name: str, test: Callable[[dict[str, Any]], bool]) -> Counter:
    return lambda evidence: sum(test(event["data"]) for event in evidence.events[name])


def follows_silence(retry_data: dict[str, Any]) -> bool:
    return bool(retry_data["reason"].startswith("no answer"))


def _dead_letters(evidence: Evidence) -> int:
    return sum(line.get("topic") == DEAD_LETTER_TOPIC for line in evidence.lines)


def _announced_again(evidence: Evidence) -> int:
    announced = [evidence.events[step.success] for step in STEPS[1:]]
    return sum(len(events) - len({event["meta"]["trace_id"] for event in events}) for events in announced)


def _strays(evidence: Evidence) -> int:
    """The runs that had a buffer written after their cleanup."""
    cleaned, strays, topic = set(), set(), topic_of(CLEANUP)
    for line in evidence.lines:
        if line.get("topic") == topic and isinstance(line["value"], dict):
            cleaned.add(line["value"]["meta"]["trace_id"])
        elif line.get("fence") in cleaned:
            strays.add(line["fence"])
    return len(strays)


_ESCALATIONS = "SELECT count(*) FROM event_log WHERE cleanup_result IS NULL AND error_code"

PATHS = {
    "completed": Path("readings that completed, in the end", lambda evidence: read_tally(evidence.tx).completed),
    "rejected": Path("packets that ingest refused and kept", _sql("SELECT rejected FROM tally")),
    "duplicates": Path("packets that ingest knew already", _sql("SELECT duplicates FROM tally")),
    "reposted": Path(
        "requests that a device had to send again",
        lambda evidence: sum(receipt.attempts > 1 for receipt in evidence.receipts),
    ),
    "retries": Path("retries that spent a stage's budget", _sql("SELECT sum(retry_total) FROM runs")),
    "max_retry_exceeded": Path(
        "runs escalated with their budget spent", _sql(f"{_ESCALATIONS} = '{MAX_RETRY_EXCEEDED}'")
    ),
    "not_retryable": Path("runs escalated at once", _sql(f"{_ESCALATIONS} <> '{MAX_RETRY_EXCEEDED}'")),
    "redriven": Path("readings redriven after the healing", lambda evidence: len(evidence.course.redriven)),
    "asked_again": Path(
        "requests repeated to a silent stage",
        _events(RETRY_REQUESTED, follows_silence),
    ),
    "announced_again": Path("successes that a stage announced once more", _announced_again),
    "replaced": Path("stuck runs replaced", _sql("SELECT count(*) FROM runs WHERE terminal_status = 'replaced'")),
    "rebuilt": Path(
        "buffers rebuilt from the ledger", _events(REPLACED, lambda data: data["reason"] == "buffer_mismatch")
    ),
    "dead_letters": Path("messages set aside in cinga.dlq", _dead_letters),
    "strays": Path("buffers that a zombie left and the observer deleted", _strays),
    "alarms": Path("alarms triggered", _sql("SELECT count(*) FROM alarms WHERE event_type = 'triggered'")),
}
