import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from cinga.cli import cli
from simulator.checkers.paths import PATHS
from simulator.faults.registry import KINDS
from simulator.scenarios.model import load_scenario, parse_scenario, shipped_names
from simulator.scenarios.result import result_of
from simulator.world.play import played

PAGE = (Path(__file__).parents[2] / "docs" / "scenarios.md").read_text()
PACKET = {"device_id": "MINE", "device_time": "2026-03-12T09:49:58Z", "measurements": {"VRMS_R": 230}}


def cinga(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def play(name):
    with played(load_scenario(name)) as evidence:
        return result_of(evidence)


@pytest.fixture
def run_file(tmp_path):
    def run(text, *options):
        (tmp_path / "mine.toml").write_text(text, encoding="utf-8")
        return cinga("scenario", "run", tmp_path / "mine.toml", "--data-dir", tmp_path / "data", *options)

    return run


@pytest.mark.parametrize("name", shipped_names())
def test_each_shipped_scenario_passes_and_says_what_it_teaches(name):
    result = play(name)
    assert [finding for finding in result.findings if finding.problems] == []
    assert result.scenario.about and result.scenario.expect
    assert f"`{name}`" in PAGE


def test_retries_wait_5_15_and_45_seconds_before_the_escalation():
    timeline = play("permanent-failure").timeline
    assert [round(entry.at_sec) for entry in timeline if entry.kind == "retry"] == [5, 20, 65]
    assert [round(entry.at_sec) for entry in timeline if "MAX_RETRY_EXCEEDED" in entry.text] == [65]


def test_a_stuck_stream_is_replaced_after_its_real_420_seconds():
    [replaced] = [entry for entry in play("stuck-stream").timeline if "gives way" in entry.text]
    assert 420 <= replaced.at_sec < 423


def test_an_act_that_is_over_at_once_excuses_no_delay():
    faults = [{"kind": "redis-flush", "for_sec": 90}, {"kind": "kill", "service": "rule", "for_sec": 90}]
    assert [fault.hold_sec for fault in parse_scenario("acts", {"faults": faults}).faults] == [0, 90]


def test_a_recording_is_the_same_in_any_process_and_differs_by_seed(tmp_path):
    def record(seed, hash_seed):
        path = tmp_path / "recording.jsonl"
        command = ["scenario", "run", "kill-everything", "--seed", seed, "--record", path, "--data-dir", tmp_path / "d"]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        subprocess.run([sys.executable, "-m", "cinga", *command], env=environment, check=True, capture_output=True)
        return path.read_bytes()

    assert record("7", "1") == record("7", "2") != record("8", "1")
    assert cinga("validate", tmp_path / "recording.jsonl").exit_code == 0


def test_trace_and_export_work_on_the_data_folder(tmp_path):
    assert cinga("scenario", "run", "transient-failure", "--data-dir", tmp_path).exit_code == 0
    assert len(cinga("export", "readings", "--data-dir", tmp_path).stdout.splitlines()) == 15
    assert "INJECTED_FAULT" in cinga("trace", 1, "--data-dir", tmp_path).stdout


def test_a_fault_that_never_fires_and_a_missed_expectation_fail_and_reach_junit(run_file, tmp_path):
    text = 'expect = { retries = 1 }\n[[faults]]\nkind = "fail"\nstage = "rule"\nat_sec = 5000'
    result = run_file(text, "--junit", tmp_path / "junit.xml")
    assert result.exit_code == 1
    cases = ElementTree.parse(tmp_path / "junit.xml").findall("testsuite/testcase")
    assert {case.get("name"): failure.text for case in cases for failure in case} == {
        "Every fault fired": "faults.0 never fired: fail at_sec=5000.0 service=rule",
        "The expectations are met": "expect.retries: 0, and should be 1",
    }
    assert len(cases) == 12


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("flet = 1", "flet: unknown key; the keys are about, seed"),
        ("fleet = { device = 3 }", "fleet.device: unknown key; the keys are devices, readings"),
        ("fleet = 3", "fleet: must be a table"),
        ("fleet = { devices = 10000, readings = 10000 }", "20,000 readings in all"),
        ('faults = [{ kind = "explode" }]', "faults.0.kind: there is no fault 'explode'; the kinds are bad-row, "),
        ('faults = [{ stage = "rule" }]', "faults.0.kind: missing"),
        ('faults = [{ kind = "fail", stage = "sintez" }]', "faults.0.stage: Input should be 'stream', 'calibration'"),
        ('faults = [{ kind = "fail", stge = "rule" }]', "faults.0.stge: unknown key; the keys are at_sec"),
        ('faults = [{ kind = "sag", device = 3 }]', "faults.0.device: the fleet's devices are 0 to 2"),
        ('faults = [{ kind = "sag", device = true }]', "faults.0.device: must be a device's number"),
        ('faults = [{ kind = "sag", probability = 2 }]', "faults.0.probability"),
        ('faults = [{ kind = "outage", server = "redis", for_sec = nan }]', "faults.0.for_sec"),
        ("expect = { retry = 1 }", "expect.retry: unknown key; the keys are completed"),
        ('expect = { retries = "3" }', "expect.retries: must be a count"),
        ("config = { defaults = { ct_ratio = 2 } }", "config.defaults: unknown key; the keys are observer"),
        ("config = { observer = { retry = 2 } }", "config.observer.retry: unknown key; the keys are max_retry"),
        (f"config.observer.max_retry = {2**64}", "observer.max_retry: the number is too large"),
        ("# to be written", "mine.toml: the file is empty"),
        ("fleet = {", "mine.toml: "),
    ],
)
def test_a_mistake_is_one_line_with_its_key_and_the_choices(run_file, text, message):
    result = run_file(text)
    assert result.exit_code == 2
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


def test_a_configuration_that_virtual_time_would_ignore_is_refused(tmp_path):
    result = cinga("scenario", "run", "happy-path", "--config", tmp_path / "cinga.toml")
    assert (result.exit_code, "--config needs --live" in result.stderr) == (2, True)


def test_an_unknown_name_lists_the_scenarios():
    result = cinga("scenario", "run", "hapy-path")
    assert (result.exit_code, "happy-path" in result.stderr) == (2, True)


def test_by_default_a_scenario_stays_out_of_the_pipelines_own_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("packets.jsonl").write_text(json.dumps(PACKET))
    assert cinga("replay", "packets.jsonl").exit_code == 0
    assert cinga("scenario", "run", "happy-path", "lost-event").exit_code == 0
    assert Path("cinga-data/scenarios/lost-event/cinga.db").exists()
    assert cinga("scenario", "run", "happy-path", "--data-dir", "cinga-data").exit_code == 2
    assert json.loads(cinga("export", "readings").stdout)["device_id"] == "MINE"


def test_a_scenarios_folder_is_reused_until_other_readings_are_put_in_it(tmp_path):
    folder, packets = tmp_path / "data", tmp_path / "packets.jsonl"
    packets.write_text(json.dumps(PACKET))
    for name in ("happy-path", "lost-event"):
        assert cinga("scenario", "run", name, "--data-dir", folder).exit_code == 0
    assert cinga("replay", packets, "--data-dir", folder).exit_code == 0
    assert cinga("scenario", "run", "happy-path", "--data-dir", folder).exit_code == 2
    assert "MINE" in cinga("export", "readings", "--data-dir", folder).stdout


def test_a_refused_folder_is_left_as_it_was(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert cinga("scenario", "run", "happy-path", "--data-dir", tmp_path).exit_code == 2
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_the_page_has_every_fault_and_count_and_its_example_passes(run_file):
    for name, kind in KINDS.items():
        assert f"| `{name}` | {kind.sentence()} |" in PAGE
    for name, path in PATHS.items():
        assert f"| `{name}` | {path.about} |" in PAGE
    assert run_file(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1]).exit_code == 0
