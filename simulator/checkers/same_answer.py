"""Measurements, synthesized values, windows and energy are those that follow from the set of readings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import isclose
from typing import Any

from simulator.checkers.evidence import Evidence, name_of, name_of_window

_RELATIVE = 1e-9
_ABSOLUTE = 2e-6  # values have six decimals, and the textbook formula for VRMS_U2 no more on a balanced line
_ABSOLUTE_WH = 1e-3  # the difference of two counter values of up to 1e11 Wh


def check(evidence: Evidence) -> Iterator[str]:
    stored: dict[tuple[str, int], dict[str, float]] = defaultdict(dict)
    for rows in evidence.values.values():
        for row in rows:
            stored[row.key] |= row.values
    for key, values in evidence.expected.values.items():
        if difference := _difference(values, stored[key]):
            yield f"{name_of(key)}: {difference}"
        elif extra := stored[key].keys() - values.keys():
            yield f"{name_of(key)} has a value for {min(extra)}, which should be absent"
    yield from _windows(evidence)


def _windows(evidence: Evidence) -> Iterator[str]:
    for key in evidence.windows:
        if key not in evidence.expected.windows:
            yield f"{name_of_window(key)} lies outside the device's readings"
    for key, (samples, figures, energy_wh) in evidence.expected.windows.items():
        row = evidence.windows.get(key, {"count": 0, "energy_wh": None})
        found_wh = row["energy_wh"] or 0
        if difference := _difference({"count": samples, **figures}, row):
            yield f"{name_of_window(key)}: {difference}"
        elif energy_wh is not None and not isclose(found_wh, energy_wh, rel_tol=_RELATIVE, abs_tol=_ABSOLUTE_WH):
            yield f"{name_of_window(key)} has {found_wh} Wh, and should have {energy_wh:.12g}"


def _difference(expected: Mapping[str, float], found: Mapping[str, Any]) -> str | None:
    for name, value in expected.items():
        other = found.get(name)
        if other != value and (other is None or not isclose(other, value, rel_tol=_RELATIVE, abs_tol=_ABSOLUTE)):
            return f"{name} is {'missing' if other is None else other}, and should be {value:.12g}"
    return None
