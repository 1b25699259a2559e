"""A bad packet, an unparsable message or a failing device holds up no other device."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from pipeline.contracts.stages import topic_of
from pipeline.times import SECOND_US, seconds_to_us
from simulator.checkers.evidence import Evidence
from simulator.checkers.paths import PATHS
from simulator.faults.acts import READ_TOPICS, PoisonMessage
from simulator.faults.base import Trap
from simulator.faults.traps.events import CorruptEvent

_BATCH_SEC = 0.1  # a full batch of other devices' readings may take this long


def check(evidence: Evidence) -> Iterator[str]:
    for post, _, body, _ in evidence.receipts:
        if (refused := len(body.get("rejected", ()))) != post.bad:
            yield f"{post.device_id} sent {post.bad} bad packets, and ingest rejected {refused}"
    yield from _set_aside(evidence)
    # Under a cap on admission, devices wait for each other by design.
    if evidence.scenario.config.ingest.max_in_progress >= evidence.scenario.fleet.devices:
        yield from _prompt(evidence)


def _set_aside(evidence: Evidence) -> Iterator[str]:
    faults = [(firing, evidence.fault_of(firing)) for firing in evidence.firings]
    if any(fault.loses_work and not fault.local and "kafka" in fault.touches for _, fault in faults):
        return  # the broker may have lost the message before anyone read it
    unparsable = sum(
        isinstance(fault, PoisonMessage) or (isinstance(fault, CorruptEvent) and topic_of(firing.detail) in READ_TOPICS)
        for firing, fault in faults
    )
    if (set_aside := PATHS["dead_letters"].count(evidence)) < unparsable:
        yield f"{unparsable} messages could not be parsed, and {set_aside} reached cinga.dlq"


def _prompt(evidence: Evidence) -> Iterator[str]:
    """A reading whose turn has come completes promptly, unless a fault struck its own device or a whole service."""
    config = evidence.scenario.config
    batches_ahead = evidence.scenario.fleet.devices // config.runner.batch_size
    limit_us = seconds_to_us(config.ingest.sweep_sec + evidence.prompt_sec + batches_ahead * _BATCH_SEC)
    shared, own = [], defaultdict(list)
    for firing in evidence.firings:
        fault = evidence.fault_of(firing)
        if not fault.local:
            shared.append((firing.at_us, firing.at_us + seconds_to_us(fault.hold_sec + evidence.recovery_sec)))
        elif isinstance(fault, Trap):
            own[firing.device_id].append(firing.at_us)
    starts_us = [start_us for start_us, _ in shared]
    over_us = [0, *accumulate((end_us for _, end_us in shared), max)]
    received_us: dict[int, int] = dict(evidence.rows("SELECT stream_id, received_us FROM packets"))
    free_us: dict[str, int] = {}
    for run in evidence.runs:
        # A reading's later runs are queued at times that no table keeps, so they count from their admission.
        ready_us = max(received_us.pop(run.stream_id, run.admitted_us), free_us.get(run.device_id, 0))
        free_us[run.device_id], due_us = run.ended_us, ready_us + limit_us
        if run.ended_us > due_us and over_us[bisect_left(starts_us, due_us)] < ready_us:
            struck_us = own[run.device_id]
            if bisect_left(struck_us, ready_us) == bisect_left(struck_us, due_us):
                took_sec = (run.ended_us - ready_us) / SECOND_US
                yield f"stream {run.stream_id} of {run.device_id}, which no fault struck, took {took_sec:.1f} s"
