"""The story of a run, from its firings and its recording."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from pipeline.contracts.stages import CLEANUP, DEAD_LETTER_TOPIC, DUPLICATE, ESCALATED, REPLACED, RETRY_REQUESTED, STEPS
from pipeline.times import parse_time, seconds_to_us
from simulator.checkers.evidence import Evidence
from simulator.checkers.paths import follows_silence
from simulator.faults.acts import Act, Kill, KillEverything, PoisonMessage
from simulator.faults.base import Firing
from simulator.faults.traps.events import CorruptEvent
from simulator.faults.traps.steps import Hang, Pause

Kind = Literal["fault", "failure", "retry", "recovery", "progress", "phase"]

_TOGETHER_SEC = 1  # entries that say the same within this time are one


class Entry(NamedTuple):
    at_sec: float
    kind: Kind
    text: str
    device_id: str | None = None  # None also where it stands for several
    stream_id: int | None = None
    times: int = 1
    last_sec: float = 0  # of the last of several times


def timeline_of(evidence: Evidence) -> list[Entry]:
    entries = [*_faults(evidence), *_events(evidence), *_phases(evidence)]
    return _condensed(sorted(entries, key=lambda entry: round(entry.at_sec, 3)))


def _faults(evidence: Evidence) -> Iterator[Entry]:
    stream_of = {run.trace_id: run.stream_id for run in evidence.runs}
    for firing in evidence.firings:
        # Events tell their time in whole milliseconds, and a fault must not sort after what it caused.
        fault, at_sec = evidence.fault_of(firing), evidence.elapsed_sec(firing.at_us // 1000 * 1000)
        text = _told(firing, getattr(fault, "server", None))
        lasting = f", for {fault.hold_sec:g} s" if fault.hold_sec else ""
        yield Entry(at_sec, "fault", text + lasting, firing.device_id, stream_of.get(firing.trace_id or ""))
        if isinstance(fault, Act) and fault.hold_sec:
            yield Entry(at_sec + fault.hold_sec, "recovery", f"{text} is over")
        elif isinstance(fault, Hang | Pause) and not _killed_meanwhile(evidence, firing, fault.hold_sec):
            yield Entry(at_sec + fault.hold_sec, "recovery", f"{firing.service} wakes, with its old batch in hand")


def _killed_meanwhile(evidence: Evidence, held: Firing, hold_sec: float) -> bool:
    return any(
        each.kind in (Kill.kind, KillEverything.kind)
        and each.service in (None, held.service)
        and 0 <= each.at_us - held.at_us <= seconds_to_us(hold_sec)
        for each in evidence.course.firings
    )


def _told(firing: Firing, server: str | None) -> str:
    parts = (firing.kind, server and f"of {server}", firing.service and f"in {firing.service}")
    return " ".join(filter(None, parts)) + (f" ({firing.detail})" if firing.detail else "")


def _events(evidence: Evidence) -> Iterator[Entry]:
    struck = {firing.trace_id for firing in evidence.firings}
    troubled = {run.stream_id for run in evidence.runs if run.trace_id in struck}
    stages = {step.failure: step.name for step in STEPS}
    # A dead letter has no time of its own. It comes after the events before it, and after its cause.
    causes_us = (each.at_us for each in evidence.firings if each.kind in (PoisonMessage.kind, CorruptEvent.kind))
    at_sec = 0.0
    for line in evidence.lines:
        event = line["value"]
        if line.get("topic") == DEAD_LETTER_TOPIC:
            at_sec = max(at_sec, evidence.elapsed_sec(next(causes_us, 0)))
            text = f"a message on {line['headers'].get('x-source-topic')} is set aside in {DEAD_LETTER_TOPIC}"
            yield Entry(at_sec, "recovery", text, line["key"])
        elif "topic" in line and isinstance(event, dict):
            at_sec = evidence.elapsed_sec(parse_time(event["meta"]["produced_at"]))
            stream_id, data = event["context"]["stream_id"], event["data"]
            if data.get("reason") == "stuck_previous_stream":
                stream_id = data["old_stream_id"]
            if told := _tell(event, stages.get(event["event"]), stream_id in troubled):
                if told[0] in ("failure", "retry"):
                    troubled.add(stream_id)
                yield Entry(at_sec, *told, line["key"], stream_id)


def _tell(event: dict[str, Any], failed_stage: str | None, troubled: bool) -> tuple[Kind, str] | None:
    name, data, error = event["event"], event["data"], event["error"]
    if failed_stage:
        return "failure", f"{failed_stage} reports {error['error_code']}"
    if name == RETRY_REQUESTED and data["reason"].endswith("received"):
        retry = f"retry {data['retry_count']} of {data['max_retry']}"
        return "retry", f"{retry} goes to {data['target_stage']}, after {data['backoff_sec']:g} s"
    if name == RETRY_REQUESTED:
        cause = "it was silent" if follows_silence(data) else "its buffer was lost"
        return "retry", f"the {data['target_stage']} stage is asked again, as {cause}"
    if name == ESCALATED:
        return "failure", f"escalated at {data['failed_stage']} with {error['error_code']}"
    if name == REPLACED and data["reason"] == "buffer_mismatch":
        return "recovery", "the buffer is rebuilt from the ledger"
    if name == REPLACED:
        return "recovery", f"stuck for {data['stale_timeout_sec']:g} s, it gives way to stream {data['new_stream_id']}"
    if name == DUPLICATE:
        return "recovery", "known as a duplicate, so nothing starts"
    if name == CLEANUP and data["terminal_status"] == "completed":
        return ("recovery", "completed after all") if troubled else ("progress", "completed")
    return None


def _phases(evidence: Evidence) -> Iterator[Entry]:
    course = evidence.course
    if course.healed_us and evidence.scenario.faults:
        yield Entry(evidence.elapsed_sec(course.healed_us), "phase", "the faults are healed")
    if course.redriven:
        yield Entry(evidence.elapsed_sec(course.redriven_us), "phase", "what failed for good is redriven")
    yield Entry(evidence.elapsed_sec(course.ended_us), "phase", "drained" if course.converged else "given up")


def _condensed(entries: list[Entry]) -> list[Entry]:
    """Repeats are counted in their first entry: those that come together, and a row of one fault or of progress."""
    kept: list[Entry] = []
    places: dict[str, int] = {}
    for entry in entries:
        place = places.get(entry.text)
        in_a_row = place == len(kept) - 1 and entry.kind in ("progress", "fault")
        if place is not None and (in_a_row or entry.at_sec - kept[place].at_sec < _TOGETHER_SEC):
            first = kept[place]
            kept[place] = first._replace(
                device_id=first.device_id if first.device_id == entry.device_id else None,
                stream_id=first.stream_id if first.stream_id == entry.stream_id else None,
                times=first.times + 1,
                last_sec=entry.at_sec,
            )
        else:
            places[entry.text] = len(kept)
            kept.append(entry)
    return kept
