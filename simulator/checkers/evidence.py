"""All that a finished run leaves for the checkers, whichever runtime it ran on."""

import traceback
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from pipeline.contracts.recording_check import RecordingCheck
from pipeline.ports import Row, Transaction
from pipeline.sql.schema import VALUE_TABLES
from pipeline.times import SECOND_US, format_time, parse_time
from services.window.report import read_windows
from simulator.faults.acts import POISON_TEXT
from simulator.faults.base import Fault, Firing
from simulator.recording import Line

if TYPE_CHECKING:
    from simulator.checkers.oracle import Oracle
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


class StoredValues(NamedTuple):
    stream_id: int
    key: "Key"
    trace_id: str
    values: dict[str, float]


WindowKey = tuple[str, str, int]  # device, size and start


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

    @cached_property
    def breaches(self) -> dict[str, list[str]]:
        """What `cinga validate` would say of the recording, by kind. An injected message is not held against it."""
        check = RecordingCheck(gaps=self.live)
        breaches: dict[str, list[str]] = defaultdict(list)
        for number, line in enumerate(self.lines, start=1):
            if line["value"] != POISON_TEXT:
                for kind, text in check.feed(line):
                    breaches[kind].append(f"line {number} of the recording: {text}")
        return breaches

    @cached_property
    def values(self) -> dict[str, list[StoredValues]]:
        """The rows of each measurement and synthesis table."""
        query = "SELECT stream_id, device_id, device_time_us, trace_id, data FROM "
        return {
            table: [StoredValues(row[0], row[1:3], row[3], orjson.loads(row[4])) for row in self.rows(query + table)]
            for table in VALUE_TABLES
        }

    @cached_property
    def windows(self) -> dict[WindowKey, dict[str, Any]]:
        """As `cinga export windows` shows them."""
        rows = read_windows(self.tx, self.course.ended_us)
        return {(row["device_id"], row["size"], parse_time(row["start"])): row for row in rows}

    @cached_property
    def expected(self) -> "Oracle":
        from simulator.checkers.oracle import Oracle  # it needs numpy, and reading a scenario does not

        return Oracle(self.traffic)

    def rows(self, query: str) -> list[Row]:
        return self.tx.query(query)

    def count(self, query: str) -> int:
        return int(self.rows(query)[0][0] or 0)

    def elapsed_sec(self, instant_us: int) -> float:
        return (instant_us - self.course.start_us) / SECOND_US


def name_of(key: "Key") -> str:
    return f"the reading of {key[0]} at {format_time(key[1])}"


def name_of_window(key: WindowKey) -> str:
    return f"the {key[1]} window of {key[0]} from {format_time(key[2])}"


def told_briefly(error: Exception) -> str:
    where = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error!r} in {where.name}, {Path(where.filename).name} line {where.lineno}"
