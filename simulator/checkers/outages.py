"""While a server or a service is away, work waits. Only what a stage reported spends retries or is escalated."""

from collections import defaultdict
from collections.abc import Iterator

from pipeline.times import SECOND_US
from simulator.checkers.evidence import EndedRun, Evidence
from simulator.faults.base import Fault
from simulator.faults.traps.stages import StageTrap


def check(evidence: Evidence) -> Iterator[str]:
    struck: dict[str | None, list[Fault]] = defaultdict(list)
    for firing in evidence.firings:
        struck[firing.trace_id].append(evidence.fault_of(firing))
    max_retry = evidence.scenario.config.observer.max_retry
    for run in evidence.runs:
        failures = [fault for fault in struck[run.trace_id] if isinstance(fault, StageTrap)]
        if run.retry_total > len(failures):
            yield f"stream {run.stream_id} spent {run.retry_total} retries on {len(failures)} failures"
        if run.terminal_status == "permanent_failed":
            there = [fault for fault in failures if fault.service == run.failed_stage]
            if len(there) <= max_retry and all(fault.is_retryable for fault in there):
                yield f"stream {run.stream_id} was escalated at {run.failed_stage} after {len(there)} failures there"
        elif run.terminal_status == "replaced":
            yield from _replaced_with_cause(evidence, run, struck[run.trace_id])


def _replaced_with_cause(evidence: Evidence, run: EndedRun, struck: list[Fault]) -> Iterator[str]:
    open_sec = (run.ended_us - run.admitted_us) / SECOND_US
    if open_sec < evidence.scenario.config.observer.stale_timeout_sec:
        yield f"stream {run.stream_id} was replaced as stuck after only {open_sec:.1f} s"
    shared = [
        fault
        for firing in evidence.firings
        if not (fault := evidence.fault_of(firing)).local
        and run.admitted_us - fault.hold_sec * SECOND_US <= firing.at_us <= run.ended_us
    ]
    if not any(fault.loses_work or isinstance(fault, StageTrap) for fault in struck + shared):
        yield f"stream {run.stream_id} was replaced as stuck, and had only waited for something that was away"
