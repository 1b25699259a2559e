"""Once drained, no buffer is left, and every ending is in the event log and was announced."""

from collections.abc import Iterator

from pipeline.contracts.stages import ACCEPTED, CLEANUP, ESCALATED, REPLACED
from simulator.checkers.evidence import Evidence

_ENDING_EVENTS = {"completed": (CLEANUP,), "permanent_failed": (ESCALATED, CLEANUP), "replaced": (REPLACED,)}


def check(evidence: Evidence) -> Iterator[str]:
    for device_id in evidence.buffers_left:
        yield f"the buffer of {device_id} is left"
    for table in ("waiting", "holders", "setbacks", "failed", "outbox"):
        if count := evidence.count(f"SELECT count(*) FROM {table}"):
            yield f"{count} rows are left in {table}"
    [tally] = evidence.rows("SELECT accepted, waiting, in_progress, permanent_failed FROM tally")
    if evidence.course.converged and tally != (len(evidence.streams), 0, 0, 0):
        yield f"the tally of accepted, waiting, in progress and failed is {tally}, for {len(evidence.streams)} readings"
    ended = {run.trace_id for run in evidence.runs}
    for event in evidence.events[ACCEPTED]:
        if not event["data"].get("resend") and event["meta"]["trace_id"] not in ended:
            yield f"a run of stream {event['context']['stream_id']} started, and has no ending"
    logged = set(evidence.rows("SELECT trace_id, event FROM event_log"))
    announced = {
        (event["meta"]["trace_id"], name) for name in (CLEANUP, ESCALATED, REPLACED) for event in evidence.events[name]
    }
    for run in evidence.runs:
        for name in _ENDING_EVENTS[run.terminal_status]:
            if (run.trace_id, name) not in logged:
                yield f"stream {run.stream_id} ended {run.terminal_status}, and the event log has no {name}"
            elif (run.trace_id, name) not in announced:
                yield f"stream {run.stream_id} ended {run.terminal_status}, and {name} was never published"
