"""Three real instruments' logs, through all eight services."""

import csv
import json
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import pytest

from tests.export.commands import Folder

ROOT = Path(__file__).parents[2]
DATA, MAPS = ROOT.parent / "shared" / "data", ROOT / "examples" / "maps"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the real logs are not part of the project")


@pytest.fixture(scope="module")
def factory(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("factory"))
    folder.summary = folder.replay(DATA / "alucol_analyzer_30s.csv", "--map", MAPS / "alucol.toml")
    return folder


def test_the_factorys_packets_complete_with_the_right_averages(tmp_path):
    folder, path = Folder(tmp_path), DATA / "alucol_packets.jsonl"
    assert folder.replay(path)["completed"] == 2343
    sent = [json.loads(line) for line in path.read_text().splitlines()]
    for packet, reading in zip(sent, folder.export("readings"), strict=True):
        assert reading["device_time"] == packet["device_time"]
        for name in ("VRMS", "IRMS"):
            phases = [packet["measurements"].get(f"{name}_{phase}") for phase in "RST"]
            expected = None if None in phases else pytest.approx(fmean(phases), abs=1e-6)
            assert reading.get(f"{name}_A") == expected


def test_the_factorys_log_holds_the_same_readings_as_its_packets(factory):
    assert (factory.summary["rows"], factory.summary["completed"]) == (2343, 2343)
    assert factory.replay(DATA / "alucol_packets.jsonl")["duplicate"] == 2343


def test_the_factory_raises_its_outage_and_its_over_voltage(factory):
    alarms = [(alarm["rule"], alarm["event_type"], alarm["device_time"][11:19]) for alarm in factory.export("alarms")]
    assert ("lost_supply", "triggered", "04:53:43") in alarms  # line 1026, at 11:53:43 PM in Bogota
    assert ("lost_supply", "reset", "05:02:13") in alarms
    assert ("over_voltage", "triggered", "05:02:43") in alarms
    assert not [rule for rule, *_ in alarms if "unbalance" in rule]


def test_the_factorys_over_range_rows_add_no_energy(factory):
    with (DATA / "alucol_analyzer_30s.csv").open() as log:
        watts = [float(row["Active Power Total Avg"]) for row in csv.DictReader(log)]
    valid = [(row * 30, power) for row, power in enumerate(watts) if power != 4915050]
    assert len(watts) - len(valid) == 4
    trapezoids_wh = sum((t1 - t0) * (p0 + p1) / 2 for (t0, p0), (t1, p1) in pairwise(valid)) / 3600
    days = factory.export("windows", "--size", "1d")
    assert sum(day["energy_wh"] for day in days) == pytest.approx(trapezoids_wh, rel=1e-4)  # one such row is 0.4 %
    assert max(day["P_TOT_max"] for day in days) == max(power for _, power in valid)


def test_the_pce_windows_add_up_to_its_counter(tmp_path):
    folder = Folder(tmp_path)
    summary = folder.replay(DATA / "kwb_pce_pa8000_2s.txt", "--map", MAPS / "pce-pa8000.toml")
    assert summary["completed"] == 1619
    for size in ("10m", "1h", "1d"):
        windows = folder.export("windows", "--size", size)
        assert sum(window["energy_wh"] for window in windows) == pytest.approx(27_972, rel=1e-9)
        assert sum(window["count"] for window in windows) == 1619
        assert all(window["final"] for window in windows)


def test_no_qnan_of_the_fluke_becomes_a_number(tmp_path):
    folder = Folder(tmp_path)
    assert folder.replay(DATA / "kwb_fluke1730_qnan.txt", "--map", MAPS / "fluke-1730.toml")["completed"] == 15
    readings = folder.export("readings")
    assert readings[0]["device_time"] == "2014-04-14T15:09:12Z"
    for reading in readings:
        del reading["device_id"], reading["device_time"], reading["stream_id"]
        assert reading == {"VRMS_R": 230, "IRMS_R": 0, "S_TOT": 0}
