"""What a run of a scenario comes to, as plain data for any kind of report."""

from dataclasses import dataclass

from simulator.checkers.evidence import Evidence
from simulator.checkers.paths import PATHS
from simulator.checkers.verdict import Finding, judge
from simulator.scenarios.model import Scenario
from simulator.scenarios.timeline import Entry, timeline_of


@dataclass(frozen=True)
class Result:
    scenario: Scenario
    live: bool
    timeline: list[Entry]
    findings: list[Finding]
    counts: dict[str, int]  # by the names in `PATHS`
    duration_sec: float  # on the run's own clock

    @property
    def passed(self) -> bool:
        return not any(finding.problems for finding in self.findings)


def result_of(evidence: Evidence) -> Result:
    counts = {name: path.count(evidence) for name, path in PATHS.items()}
    duration_sec = evidence.elapsed_sec(evidence.course.ended_us)
    return Result(evidence.scenario, evidence.live, timeline_of(evidence), judge(evidence), counts, duration_sec)
