"""Plays a scenario for its verdict alone."""

from collections import Counter
from typing import NamedTuple

from simulator.checkers.paths import PATHS
from simulator.checkers.verdict import GUARANTEES, Finding, judge
from simulator.scenarios.model import Scenario
from simulator.search.draw import draw_scenario
from simulator.world.play import played


class Trial(NamedTuple):
    seed: int
    broken: list[Finding]
    fired: Counter[str]  # by the kind of fault
    reached: Counter[str]  # by the names in `PATHS`


def try_scenario(scenario: Scenario) -> Trial:
    """A random fault need not fire, so only the guarantees are judged."""
    with played(scenario) as evidence:
        broken = [finding for finding in judge(evidence, GUARANTEES) if finding.problems]
        fired = Counter(firing.kind for firing in evidence.firings)
        return Trial(
            scenario.seed, broken, fired, +Counter({name: path.count(evidence) for name, path in PATHS.items()})
        )


def try_seed(seed: int) -> Trial:
    return try_scenario(draw_scenario(seed))
