"""A buffer moves one step at a time, on success only. A worker of an earlier run changes no buffer and no row."""

from collections.abc import Iterator

from pipeline.contracts.recording_check import OUTSIDE
from pipeline.contracts.stages import STEPS, topic_of
from simulator.checkers.evidence import Evidence

_VERSION_ANNOUNCED = {topic_of(step.success): at + 1 for at, step in enumerate(STEPS) if at and step.leaves}


def check(evidence: Evidence) -> Iterator[str]:
    yield from evidence.breaches["order"]
    yield from _fenced_buffers(evidence)
    yield from _fenced_rows(evidence)
    if not evidence.live:
        yield from _announced_after_the_write(evidence)


def _fenced_buffers(evidence: Evidence) -> Iterator[str]:
    """A device's fences only rise: a later run's sorts after an earlier one's, and a run's end after the run."""
    stream_of = {run.trace_id: run.stream_id for run in evidence.runs}
    highest: dict[str, str] = {}
    for number, line in enumerate(evidence.lines, start=1):
        if "buffer" not in line:
            continue
        key, service, fence, buffer = line["buffer"], line["service"], line["fence"], line["value"]
        if service == OUTSIDE:
            if fence is None:
                highest.pop(key, None)  # a flush takes the fence too
            continue
        if fence < highest.get(key, ""):
            done = "wrote" if buffer else "deleted"
            yield f"line {number} of the recording: {service} {done} {key} for {fence}, after {highest[key]}"
        highest[key] = max(fence, highest.get(key, ""))
        if buffer and fence in stream_of and buffer["ingest"]["raw_id"] != stream_of[fence]:
            yield f"line {number} of the recording: {service} advanced another stream's buffer for {fence}"


def _fenced_rows(evidence: Evidence) -> Iterator[str]:
    writers = {table: [(row.stream_id, row.trace_id) for row in rows] for table, rows in evidence.values.items()}
    for table, rows in (writers | {"streams": evidence.rows("SELECT stream_id, trace_id FROM streams")}).items():
        for stream_id, trace_id in rows:
            last = evidence.last_runs.get(stream_id)
            if last and last.terminal_status == "completed" and trace_id < last.trace_id:
                yield f"stream {stream_id}: its row in {table} is from {trace_id}, and not from its last run"


def _announced_after_the_write(evidence: Evidence) -> Iterator[str]:
    reached: dict[str, int] = {}
    for number, line in enumerate(evidence.lines, start=1):
        value = line["value"]
        if not isinstance(value, dict) or line.get("service") == OUTSIDE:
            continue
        if "buffer" in line:
            reached[line["fence"]] = max(value["state_version"], reached.get(line["fence"], 0))
        elif reached.get(value["meta"]["trace_id"], 0) < _VERSION_ANNOUNCED.get(line["topic"], 0):
            yield f"line {number} of the recording: {value['event']} for a run whose buffer had not come so far"
