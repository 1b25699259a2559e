"""How much a scenario's times are shortened for a run in real time. A rehearsal in virtual time tells."""

from dataclasses import replace

from simulator.checkers.paths import PATHS
from simulator.scenarios.model import Scenario
from simulator.world.play import played

_AIM_SEC = 8
_SMALLEST_FACTOR = 0.025  # the observer looks at its timers 30 times in a stage's timeout


def shortened(scenario: Scenario) -> Scenario:
    with played(scenario) as rehearsal:
        duration_sec = rehearsal.elapsed_sec(rehearsal.course.ended_us)
        needs_timeouts = PATHS["asked_again"].count(rehearsal) or PATHS["replaced"].count(rehearsal)
    scaled = scenario.scaled(min(max(round(_AIM_SEC / duration_sec, 3), _SMALLEST_FACTOR), 1))
    if needs_timeouts:
        return scaled
    # A short timeout would take a slow machine for a silent stage, and add requests that the scenario does not expect.
    observer = scenario.config.observer.model_copy(update={"backoff_sec": scaled.config.observer.backoff_sec})
    return replace(scaled, config=scaled.config.model_copy(update={"observer": observer}))
