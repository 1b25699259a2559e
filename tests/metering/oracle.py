"""Windows, computed the slow and obvious way. It shares no code with the window stage."""

import math
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from tests.metering.meter import at


def window_of(seconds, size, zone="UTC"):
    """The start, as it is exported."""
    local = at(seconds).astimezone(ZoneInfo(zone)).replace(second=0, microsecond=0)
    if size == "1d":
        local = datetime(local.year, local.month, local.day, tzinfo=local.tzinfo)
    back = timedelta(minutes=local.minute % 10 if size == "10m" else local.minute)
    return (local.astimezone(UTC) - back).strftime("%Y-%m-%dT%H:%M:%SZ")


def statistics(samples, size, zone="UTC"):
    """`samples` are pairs of seconds and values."""
    windows = defaultdict(list)
    for seconds, values in samples:
        windows[window_of(seconds, size, zone)].append(values)
    expected = {}
    for start, members in windows.items():
        row = expected[start] = {"count": len(members)}
        for name in set().union(*members):
            column = [values[name] for values in members if name in values]
            row[f"{name}_min"], row[f"{name}_max"] = min(column), max(column)
            row[f"{name}_mean"] = sum(column) / len(column)
            row[f"{name}_rms"] = math.sqrt(sum(value * value for value in column) / len(column))
    return expected


def _pieces(start_sec, end_sec):
    """The interval, cut at every whole minute."""
    return pairwise([start_sec, *range(start_sec // 60 * 60 + 60, end_sec, 60), end_sec])


def shared(rises, size, zone="UTC"):
    """`rises` are triples of start, end and Wh."""
    energy = defaultdict(float)
    for start_sec, end_sec, energy_wh in rises:
        for left, right in _pieces(start_sec, end_sec):
            energy[window_of(left, size, zone)] += energy_wh * (right - left) / (end_sec - start_sec)
    return dict(energy)


def integrated(power, size, zone="UTC"):
    """`power` is pairs of seconds and watts."""
    energy = defaultdict(float)
    for (start_sec, first_w), (end_sec, last_w) in pairwise(sorted(power)):
        if end_sec - start_sec <= 3600:
            for left, right in _pieces(start_sec, end_sec):
                weight = ((left + right) / 2 - start_sec) / (end_sec - start_sec)
                watts = max(first_w, 0) * (1 - weight) + max(last_w, 0) * weight
                energy[window_of(left, size, zone)] += watts * (right - left) / 3600
    return dict(energy)


def assert_energy(windows, expected):
    found = {window["start"]: window["energy_wh"] for window in windows if window["energy_wh"] is not None}
    assert found == pytest.approx(expected, rel=1e-9, abs=1e-6)


def assert_same(windows, expected):
    assert [(row["size"], row["start"]) for row in windows] == [(row["size"], row["start"]) for row in expected]
    for row, expected_row in zip(windows, expected, strict=True):
        assert row == {
            key: pytest.approx(value, rel=1e-9) if isinstance(value, float) else value
            for key, value in expected_row.items()
        }
