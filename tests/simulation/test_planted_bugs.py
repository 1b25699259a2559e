"""The checkers can fail: random seeds catch each planted bug, under the guarantee that it breaks."""

import tomllib

import pytest
from click.testing import CliRunner

from cinga.cli import cli
from observer.housekeeping import Housekeeper
from pipeline.ledger import holders
from simulator.scenarios.model import load_scenario, parse_scenario
from simulator.search.draw import draw_scenario
from simulator.search.trial import try_scenario
from tests.simulation.bugs import BUGS


def broken(scenario):
    return {finding.title: finding.problems for finding in try_scenario(scenario).broken}


def named_faults(scenario):
    for fault in scenario.faults:
        yield fault.kind
        yield f"{fault.kind} {getattr(fault, 'service', None) or getattr(fault, 'server', None)}"


def first_catch(name):
    """Seeds that lack the faults which the bug needs are passed over, to save time."""
    guarantee, kinds, _ = BUGS[name]
    for scenario in map(draw_scenario, range(2000)):
        if kinds <= set(named_faults(scenario)) and guarantee in broken(scenario):
            return scenario
    raise AssertionError(f"no seed caught {name}")


@pytest.mark.parametrize("name", BUGS)
def test_a_random_seed_catches_the_bug_and_passes_without_it(name):
    with pytest.MonkeyPatch.context() as patch:
        BUGS[name][2](patch)
        scenario = first_catch(name)
    assert broken(scenario) == {}


def test_a_failed_seed_prints_its_replay_and_shrinks_to_a_file_that_fails_too(monkeypatch, tmp_path):
    BUGS["a_foreign_block_is_written"][2](monkeypatch)
    seed = first_catch("a_foreign_block_is_written").seed
    result = CliRunner().invoke(cli, ["simulate", "--seeds", str(seed), "--data-dir", str(tmp_path)])
    path = tmp_path / "failures" / f"seed-{seed}.toml"
    assert result.exit_code == 1
    assert f"cinga simulate --seeds {seed}" in result.stdout
    assert f"cinga scenario run {path}" in result.stdout
    smallest = load_scenario(str(path))
    assert [fault.kind for fault in smallest.faults] == ["trespass"]
    assert (smallest.fleet.devices, smallest.fleet.readings) == (1, 1)
    again = CliRunner().invoke(cli, ["scenario", "run", str(path), "--data-dir", str(tmp_path / "run")])
    assert again.exit_code == 1
    assert "FAIL  Ownership" in again.stdout


def test_an_exception_in_service_code_fails_the_seed_and_is_named(monkeypatch):
    monkeypatch.setattr(holders, "_holders", lambda rows: 1 // 0)
    problems = broken(load_scenario("happy-path"))["The run converges"]
    assert "observer died of ZeroDivisionError" in problems[0]


def test_a_worker_that_spins_fails_the_seed(monkeypatch):
    monkeypatch.setattr(Housekeeper, "step", lambda self, wait_sec: True)
    assert "gets nowhere" in broken(load_scenario("happy-path"))["The run converges"][0]


ZOMBIE_AFTER_A_FLUSH = """
workers = 2
fleet = { devices = 1, readings = 1 }
faults = [
    { kind = "pause", service = "ingest", after = "read", delay_sec = 60 },
    { kind = "redis-flush", at_sec = 50 },
]
"""


def test_a_buffer_that_a_zombie_leaves_after_a_flush_needs_the_housekeeper(monkeypatch):
    scenario = parse_scenario("stray", tomllib.loads(ZOMBIE_AFTER_A_FLUSH))
    trial = try_scenario(scenario)
    assert (trial.broken, trial.reached["strays"]) == ([], 1)
    monkeypatch.setattr(Housekeeper, "_delete_strays", lambda self: None)
    assert broken(scenario) == {"Clean end": ("the buffer of 400000011D081B70 is left",)}


def test_the_zombie_scenario_fails_without_the_fence_on_rows(monkeypatch):
    BUGS["no_fence_on_rows"][2](monkeypatch)
    assert "Order" in broken(load_scenario("zombie-worker"))


def test_the_crash_scenario_fails_if_calibration_runs_twice(monkeypatch):
    BUGS["calibration_runs_twice"][2](monkeypatch)
    assert "Once in effect" in broken(load_scenario("crash-after-calibration"))
