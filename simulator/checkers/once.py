"""Redelivery, retry and resend never scale a value twice, add a row or count a sample twice."""

from collections import Counter
from collections.abc import Iterator
from math import isclose

from pipeline.times import parse_time
from simulator.checkers.evidence import Evidence, name_of, name_of_window
from simulator.faults.acts import Reprocess


def check(evidence: Evidence) -> Iterator[str]:
    yield from _stored_once(evidence)
    yield from _scaled_once(evidence)
    yield from _completed_once(evidence)
    yield from _alarmed_once(evidence)
    for key, row in evidence.windows.items():
        expected = evidence.expected.windows.get(key)
        if row["count"] > (samples := expected.samples if expected else 0):
            yield f"{name_of_window(key)} counts {row['count']} samples, of {samples} readings"


def _stored_once(evidence: Evidence) -> Iterator[str]:
    truth = evidence.traffic.truth
    for key, stream_ids in evidence.streams.items():
        if key not in truth:
            yield f"{name_of(key)} is in the ledger, and is no reading that a device sent"
        elif len(stream_ids) > 1:
            yield f"{name_of(key)} became the streams {stream_ids}"
    accepted = sum(receipt.body.get("accepted", 0) for receipt in evidence.receipts)
    if accepted > len(truth):
        yield f"ingest called {accepted} packets new, of {len(truth)} readings"
    for table, rows in evidence.values.items():
        for key, count in Counter(row.key for row in rows).items():
            if count > 1:
                yield f"{name_of(key)} has {count} rows in {table}"


def _scaled_once(evidence: Evidence) -> Iterator[str]:
    """In every buffer that calibration wrote, even one that never reached a table."""
    for line in evidence.lines:
        if line.get("service") == "calibration" and (buffer := line["value"]):
            key = buffer["device_id"], parse_time(buffer["device_time"])
            found = buffer["buffers"]["measurements"].get("IRMS_R", 0)
            if key in evidence.traffic.truth and not isclose(found, true := evidence.traffic.truth[key]["IRMS_R"]):
                yield f"{name_of(key)} was calibrated to {found} A, where {true:g} A flowed"


def _completed_once(evidence: Evidence) -> Iterator[str]:
    asked = Counter(firing.device_id for firing in evidence.firings if firing.kind == Reprocess.kind)
    completed = Counter((run.device_id, run.stream_id) for run in evidence.runs if run.terminal_status == "completed")
    for (device_id, stream_id), count in completed.items():
        if count > 1 + asked[device_id]:
            yield f"stream {stream_id} completed {count} times"


def _alarmed_once(evidence: Evidence) -> Iterator[str]:
    states: dict[tuple[str, str], str] = {}
    for device_id, rule, event in evidence.rows(
        "SELECT device_id, rule, event_type FROM alarms ORDER BY device_id, device_time_us, stream_id"
    ):
        if states.get((device_id, rule), "reset") == event:
            yield f"the alarm {rule} of {device_id} was {event} when it already was"
        states[device_id, rule] = event
