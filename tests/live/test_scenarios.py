"""`cinga scenario run --live`"""

import json

import psycopg
import pytest

from cinga.live_scenario.play import read_recording
from pipeline.times import SystemClock
from simulator.scenarios.model import load_scenario, shipped_names
from simulator.scenarios.traffic import plan_traffic
from tests.adapters.servers import clean_environment
from tests.processes.running import cinga

# The hang has a millisecond in which to fire, so the scenario must wait for the processes. No packet is rejected.
DOOMED = """
fleet = { devices = 2, readings = 2, every_sec = 0.5 }
expect = { completed = 4, rebuilt = { min = 1 }, rejected = 1 }
faults = [
    { kind = "crash", stage = "calibration", after = "swap", device = 0 },
    { kind = "hang", stage = "synthesis", delay_sec = 2, for_sec = 0.001 },
    { kind = "redis-flush", at_sec = 1 },
]
"""


def play(name, folder, *options):
    return cinga("scenario", "run", name, "--live", "--data-dir", folder, *options)


def exported(table, folder):
    return [json.loads(line) for line in cinga("export", table, "--data-dir", folder).stdout.splitlines()]


def test_the_power_fails(tmp_path):
    run = play("kill-everything", tmp_path)
    assert run.returncode == 0, run.stdout + run.stderr
    assert (tmp_path / "cinga.log").read_text().count("ended with signal 9") == 9  # eight services and the broker


def test_a_failure_is_told_and_its_data_kept(tmp_path):
    (tmp_path / "doomed.toml").write_text(DOOMED)
    run = play(tmp_path / "doomed.toml", tmp_path / "data")
    assert run.returncode == 1, run.stdout + run.stderr
    assert run.stdout.count("FAIL") == 2, run.stdout  # the one check, and the summary
    assert "expect.rejected: 0, and should be 1" in run.stdout
    assert len(exported("readings", tmp_path / "data")) == 4


def test_a_line_torn_by_a_kill_costs_no_other_line(tmp_path):
    whole = b'{"topic":"t","key":"{\\"topic\\":","value":1}\n'
    (tmp_path / "torn").write_bytes(whole + b'{"buffer":"device_buf' + whole + b'{"topic":"t","k')
    assert read_recording(tmp_path / "torn") == [json.loads(whole)] * 2


@pytest.mark.real
@pytest.mark.parametrize("name", shipped_names())
def test_shipped_on_the_embedded_servers(name, tmp_path):
    run = play(name, tmp_path)
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.fixture(scope="module")
def servers():
    with clean_environment() as environment, psycopg.connect(environment["CINGA_DB"], autocommit=True) as connection:
        connection.execute("CREATE TABLE packets AS SELECT 'a user''s' AS owner")
        yield environment, connection


@pytest.mark.real
@pytest.mark.parametrize("name", shipped_names())
def test_shipped_on_the_real_servers(name, tmp_path, servers):
    environment, connection = servers
    options = [f"--{variable.removeprefix('CINGA_').lower()}={address}" for variable, address in environment.items()]
    run = play(name, tmp_path, "--allow-outside-faults", *options)
    assert run.returncode == 0, run.stdout + run.stderr
    assert len(exported("readings", tmp_path)) == len(plan_traffic(load_scenario(name), SystemClock().now_us()).truth)
    tables = "SELECT tablename FROM pg_tables WHERE schemaname NOT IN ('pg_catalog', 'information_schema')"
    assert connection.execute(tables).fetchall() == [("packets",)]
    assert connection.execute("SELECT * FROM packets").fetchall() == [("a user's",)]
