"""Makes a failing scenario smaller for as long as it still breaks the same guarantee."""

from collections.abc import Iterator
from dataclasses import replace

from pipeline.config.file import Config
from simulator.faults.base import Aimed, Fault
from simulator.fleet.ids import device_id_of
from simulator.scenarios.model import SECTIONS, Scenario
from simulator.search.trial import try_scenario

_MAX_TRIALS = 600
_SEEDS_PER_CANDIDATE = 3  # any change deals the interleaving anew, so a candidate gets a few chances


def shrink(scenario: Scenario, title: str) -> Scenario:
    trials = 0
    while True:
        for smaller in _candidates(scenario):
            trials += 1
            if trials > _MAX_TRIALS:
                return scenario
            if title in (finding.title for finding in try_scenario(smaller).broken):
                scenario = smaller
                break
        else:
            return scenario


def _candidates(scenario: Scenario) -> Iterator[Scenario]:
    for chance in range(_SEEDS_PER_CANDIDATE):
        for smaller in _smaller(scenario):
            yield replace(smaller, seed=scenario.seed + chance)


def _smaller(scenario: Scenario) -> Iterator[Scenario]:
    faults, fleet = scenario.faults, scenario.fleet
    for position in range(len(faults)):
        yield replace(scenario, faults=faults[:position] + faults[position + 1 :])
    for name in ("devices", "readings"):
        size = getattr(fleet, name)
        for less in dict.fromkeys(each for each in (1, size // 2, size - 1) if 0 < each < size):
            fewer = fleet.model_copy(update={name: less})
            yield replace(scenario, fleet=fewer, faults=tuple(_within(fault, fewer.devices) for fault in faults))
    if scenario.workers > 1:
        yield replace(scenario, workers=1)
    for section in SECTIONS:
        if getattr(scenario.config, section) != (default := getattr(Config(), section)):
            yield replace(scenario, config=scenario.config.model_copy(update={section: default}))
    for position, fault in enumerate(faults):
        for simpler in _simpler(fault):
            yield replace(scenario, faults=(*faults[:position], simpler, *faults[position + 1 :]))


def _within(fault: Fault, devices: int) -> Fault:
    """Aimed at the fleet's last device, if its own is gone."""
    present = getattr(fault, "device_id", None) in (None, *map(device_id_of, range(devices)))
    return fault if present else fault.model_copy(update={"device": devices - 1})


def _simpler(fault: Fault) -> Iterator[Fault]:
    for name, field in type(fault).model_fields.items():
        if name != "count" and not field.is_required() and getattr(fault, name) != field.default:
            yield fault.model_copy(update={name: field.default})
    if isinstance(fault, Aimed) and fault.count != 1:
        yield fault.model_copy(update={"count": 1})
