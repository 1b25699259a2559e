"""`cinga replay`, through all eight services."""

import json
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from cinga.deployment import Deployment
from simulator.destinations import InProcess
from simulator.local import LocalPipeline
from tests.export.commands import Folder

START = datetime(2024, 1, 10, 10, tzinfo=UTC)
TABLES = ("readings", "windows", "alarms", "runs", "event-log", "rejects")
UNTIDY = """\
Export of the pump room
device_id;device_time;VRMS_R
pump;2024-01-10 10:00:00;230,5

pump;2024-01-10 10:00:00;230,50
pump;2024-01-10 10:01:00;high
pump;1999-01-01 00:00:00;230
pump;2024-01-10 10:02:00;n/a
pump;2024-01-10 10:03:00;260
"""
UNTIDY_COUNTS = {"rows": 7, "accepted": 2, "duplicate": 1, "rejected": 2, "empty": 2, "completed": 2, "failed": 0}


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def power_log(minutes):
    rows = (f"A,{(START + timedelta(minutes=minute)).isoformat()},1000\n" for minute in minutes)
    return "device_id,device_time,P_TOT\n" + "".join(rows)


def test_every_row_is_accounted_for_and_a_second_replay_adds_nothing(folder):
    log = folder.write("log.csv", UNTIDY)
    result = folder.cinga("replay", log, "--json")
    assert json.loads(result.stdout) == UNTIDY_COUNTS
    assert "line 6: VRMS_R: 'high' is not a number" in result.stderr
    assert "line 7: device_time: 1999-01-01T00:00:00Z is before 2001" in result.stderr
    stored = {table: folder.export(table) for table in TABLES}
    assert [reject["packet"] for reject in stored["rejects"]] == UNTIDY.splitlines()[5:7]
    assert folder.replay(log) == UNTIDY_COUNTS | {"accepted": 0, "duplicate": 3, "completed": 0}
    assert {table: folder.export(table) for table in TABLES} == stored


@pytest.mark.parametrize("ahead_min", [1440, 1440 * 365])
def test_one_row_far_ahead_loses_nothing(folder, ahead_min):
    assert folder.replay(folder.write("log.csv", power_log([0, 1, ahead_min, *range(2, 12)])))["completed"] == 13
    for size in ("10m", "1h", "1d"):
        assert sum(window["count"] for window in folder.export("windows", "--size", size)) == 13


def test_irms_a_in_a_log_is_phase_a(folder):
    log = folder.write("log.csv", "device_id,device_time,Irms_A,Irms_B,Irms_C\nA,2024-01-10T10:00Z,10,20,60\n")
    refusal = folder.cinga("replay", log)
    assert refusal.exit_code == 2 and "'Irms_A'" in refusal.stderr
    assert not folder.data_dir.exists()
    folder.replay(log, "--map", folder.write("map.toml", refusal.stdout))
    [reading] = folder.export("readings")
    assert (reading["IRMS_R"], reading["IRMS_A"]) == (10, 30)


def test_local_times_are_in_the_devices_zone_and_a_long_day_has_25_hours(folder):
    midnight, berlin = datetime(2024, 10, 26, 22, tzinfo=UTC), ZoneInfo("Europe/Berlin")
    times = ((midnight + timedelta(minutes=15 * step)).astimezone(berlin) for step in range(101))
    log = "device_id;device_time;P_TOT\n" + "".join(f"A;{t:%d.%m.%Y %H:%M};50\n" for t in times)
    config = folder.write("cinga.toml", '[devices.A]\ntimezone = "Europe/Berlin"\nct_ratio = 20')
    folder.replay(folder.write("log.csv", log), "--config", config)
    assert folder.export("windows", "--size", "1d")[0]["energy_wh"] == 25_000
    assert folder.replay(folder.path / "log.csv")["duplicate"] == 101  # the zone is remembered
    other = folder.write("other.toml", "[devices.B]\nct_ratio = 5")
    assert folder.replay(folder.path / "log.csv", "--config", other)["duplicate"] == 101


def test_an_interrupted_replay_is_finished_by_repeating_it(folder, monkeypatch):
    log, drain, calls = folder.write("log.csv", power_log(range(50))), LocalPipeline.drain, []

    def interrupted(pipeline):
        calls.append(drain(pipeline))
        if len(calls) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(InProcess, "batch_rows", 20)
    monkeypatch.setattr(LocalPipeline, "drain", interrupted)
    result = folder.cinga("replay", log)
    assert result.exit_code == 1 and "interrupted after 20 rows" in result.stderr
    summary = folder.replay(log)
    assert (summary["duplicate"], summary["completed"]) == (20, 30)
    assert [window["count"] for window in folder.export("windows", "--size", "1h")] == [50]


def test_a_reading_that_fails_is_counted_and_fails_the_command(folder, monkeypatch):
    monkeypatch.setattr("pipeline.config.device.DeviceSettings.calibration_at", lambda *_: 1 / 0)
    result = folder.cinga("replay", folder.write("log.csv", power_log([0, 1])), "--json")
    assert result.exit_code == 1
    assert (json.loads(result.stdout)["completed"], json.loads(result.stdout)["failed"]) == (0, 2)


def test_a_recording_shows_each_service_and_cannot_overwrite_the_log(folder):
    log, record = folder.write("log.csv", power_log([0])), folder.path / "record.jsonl"
    assert folder.cinga("replay", log, "--record", log).exit_code == 2
    folder.replay(log, "--record", record)
    writes = [line for line in map(json.loads, record.read_text().splitlines()) if "buffer" in line]
    assert [write["service"] for write in writes] == [
        "ingest", "stream", "calibration", "raw_writer", "synthesis", "window", "observer",
    ]  # fmt: skip


@pytest.mark.parametrize("command", ["replay", "run"])
def test_a_recording_cannot_overwrite_the_database_or_the_config(folder, command):
    log, config = folder.write("log.csv", power_log([0])), folder.write("cinga.toml", "[defaults]")
    folder.replay(log)
    arguments = [log] if command == "replay" else ["--duration", 0, "--port", 0, "--console-port", 0]
    for kept in (folder.data_dir / "cinga.db", config):
        assert "would overwrite" in folder.cinga(command, *arguments, "--config", config, "--record", kept).stderr
    assert (len(folder.export("readings")), config.read_text()) == (1, "[defaults]")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_recording_on_a_full_disk_is_one_line_and_loses_nothing(folder):
    log = folder.write("log.csv", power_log([0, 1]))
    result = folder.cinga("replay", log, "--record", "/dev/full")
    assert (result.exit_code, result.stderr) == (1, "cinga: the recording /dev/full: No space left on device\n")
    assert folder.replay(log, "--record", "/dev/null")["completed"] == 2


def test_a_running_pipeline_does_the_work(folder):
    arguments = ["run", "--devices", "1", "--port", "0", "--console-port", "0", "--data-dir", folder.data_dir]
    with subprocess.Popen([sys.executable, "-m", "cinga", *arguments], stdout=subprocess.DEVNULL) as run:
        try:
            while not Deployment(folder.data_dir).running():
                assert run.poll() is None
                time.sleep(0.05)
            config = folder.write("cinga.toml", "[devices.PUMP]\nvt_ratio = 2")
            assert folder.replay(folder.write("log.csv", UNTIDY), "--config", config) == UNTIDY_COUNTS
            assert [reading["VRMS_R"] for reading in folder.export("readings", "--device", "pump")] == [461, 520]
            example = {"device_id": "400000011D081B70", "device_time": "2024-01-10T10:00:00Z"}
            folder.replay(folder.write("p.json", json.dumps(example | {"measurements": {"IRMS_R": 12.6286}})))
            assert folder.export("readings", "--device", example["device_id"])[0]["IRMS_R"] == 252.572
        finally:
            run.send_signal(signal.SIGTERM)
