"""All that a finished run leaves for the checkers, whichever runtime it ran on."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from pipeline.ports import Row, Transaction
from pipeline.times import SECOND_US, format_time
from simulator.faults.base import Fault, Firing
from simulator.recording import Line

if TYPE_CHECKING:
    from simulator.scenarios.director import Course
    from simulator.scenarios.model import Scenario
    from simulator.scenarios.traffic import Key, Post, Traffic


class Receipt(NamedTuple):
    """Ingest's final answer to a post."""

    post: "Post"
    status: int
    body: dict[str, Any]
    attempts: int = 1


class EndedRun(NamedTuple):
    trace_id: str
    device_id: str
    stream_id: int
    admitted_us: int
    ended_us: int
    terminal_status: str
    failed_stage: str | None
    retry_total: int


@dataclass
class Evidence:
    scenario: "Scenario"
    traffic: "Traffic"
    course: "Course"
    trap_firings: list[Firing]
    receipts: list[Receipt]
    lines: list[Line]  # the recording
    tx: Transaction
    buffers_left: list[str]
    errors: list[str] = field(default_factory=list)  # exceptions that escaped from service code
    # Real processes can be killed between a write and its record, and are slower than virtual ones.
    live: bool = False
    prompt_sec: float = 2  # the longest that an undisturbed reading may take, once it has been noticed
    recovery_sec: float = 8  # until a service that was killed, or cut off, has its partitions and has caught up

    @cached_property
    def firings(self) -> list[Firing]:
        return sorted(self.traffic.firings + self.course.firings + self.trap_firings, key=lambda each: each.at_us)

    def fault_of(self, firing: Firing) -> Fault:
        return self.scenario.faults[firing.fault]

    @cached_property
    def runs(self) -> list[EndedRun]:
        """In the order of their admission."""
        return list(map(EndedRun._make, self.rows(f"SELECT {', '.join(EndedRun._fields)} FROM runs ORDER BY trace_id")))

    @cached_property
    def last_runs(self) -> dict[int, EndedRun]:
        return {run.stream_id: run for run in self.runs}

    @cached_property
    def streams(self) -> dict["Key", list[int]]:
        """The stream ids that the ledger has for each reading."""
        streams = defaultdict(list)
        for stream_id, device_id, time_us in self.rows("SELECT stream_id, device_id, device_time_us FROM packets"):
            streams[device_id, time_us].append(stream_id)
        return dict(streams)

    @cached_property
    def events(self) -> dict[str, list[dict[str, Any]]]:
        """The recorded events, by name."""
        events = defaultdict(list)
        for line in self.lines:
            if "topic" in line and isinstance(line["value"], dict) and "meta" in line["value"]:
                events[line["value"]["event"]].append(line["value"])
        return events

    def rows(self, query: str) -> list[Row]:
        return self.tx.query(query)

    def count(self, query: str) -> int:
        return int(self.rows(query)[0][0] or 0)

    def elapsed_sec(self, instant_us: int) -> float:
        return (instant_us - self.course.start_us) / SECOND_US


def name_of(key: "Key") -> str:
    return f"the reading of {key[0]} at {format_time(key[1])}"
