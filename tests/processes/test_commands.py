"""Commands that need no running pipeline."""

import json
import os

import pytest
from click.testing import CliRunner

from cinga.cli import cli
from tests.core.bench import packet
from tests.processes.running import cinga

LATIN_1 = os.fsdecode("SAYAÇ".encode("latin-1"))


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, config=None):
        if config is not None:
            (tmp_path / "cinga.toml").write_text(config)
            arguments += ("--config", "cinga.toml")
        return CliRunner().invoke(cli, arguments, catch_exceptions=False)

    return run


def replay(command, second, name="packets.jsonl", **options):
    with open(name, "w") as file:
        file.writelines(json.dumps(packet(device, second, IRMS_R=1)) + "\n" for device in "AB")
    assert command("replay", name, **options).exit_code == 0


def currents(command):
    rows = map(json.loads, command("export", "readings").stdout.splitlines())
    return [row["IRMS_R"] for row in sorted(rows, key=lambda row: (row["device_id"], row["device_time"]))]


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (["export", "readings", "--device", LATIN_1], "what follows --device"),
        (["reprocess", f"--device={LATIN_1}"], "what follows --device"),
        (["status", "--data-dir", LATIN_1], "what follows --data-dir"),
        (["scenario", "run", LATIN_1], "an argument"),
    ],
)
def test_an_argument_that_is_not_utf8_is_one_line(tmp_path, arguments, name):
    result = cinga(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (2, f"cinga: {name} is not UTF-8 text\n")


def test_so_is_a_variable_or_the_working_folder(tmp_path):
    result = cinga("status", env=os.environ | {"CINGA_DB": LATIN_1})
    assert (result.returncode, result.stderr) == (2, "cinga: CINGA_DB is not UTF-8 text\n")
    (tmp_path / LATIN_1).mkdir()
    result = cinga("run", cwd=tmp_path / LATIN_1)
    assert (result.returncode, result.stderr) == (2, "cinga: the data folder's path is not UTF-8 text\n")


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [("--interval", "nan", "not a number"), ("--token", "şifre", "ASCII"), ("--token", "saved-on-windows\r", "ASCII")],
)
def test_a_value_that_would_silence_the_fleet_is_refused(command, option, value, cause):
    result = command("run", "--duration", "0", option, value)
    assert (result.exit_code, cause in result.stderr) == (2, True)


def test_a_log_may_have_any_name(command):
    replay(command, 0, f"{LATIN_1}.jsonl")
    assert currents(command) == [1, 1]


def test_reprocessing_one_device_leaves_the_others_their_defaults(command):
    replay(command, 0, config="[defaults]\nct_ratio = 20")
    result = command("reprocess", "--device", "A", config="[devices.A]\nct_ratio = 10")
    assert (result.exit_code, result.stderr) == (0, "")
    replay(command, 1)
    assert currents(command) == [10, 10, 20, 20]


def test_new_defaults_are_for_every_device_and_the_command_says_so(command):
    replay(command, 0, config="[defaults]\nct_ratio = 20\nvt_ratio = 2\nsilence_sec = 60")
    result = command("reprocess", "--device", "A", config="[defaults]\nct_ratio = 10\nsilence_sec = 60")
    assert result.stderr == "From now on every device has the [defaults] of --config. Changed: ct_ratio, vt_ratio\n"
    replay(command, 1)
    assert currents(command) == [10, 10, 20, 10]


@pytest.mark.parametrize(("key", "value"), [("gain", "{ IRMS_R = 2 }"), ("ct_ratio", "2")])
def test_a_stored_default_that_the_file_may_or_may_not_mean_is_named(command, key, value):
    replay(command, 0, config=f"[defaults]\n{key} = {value}")
    result = command("reprocess", "--device", "A", config="[devices.A]\nvt_ratio = 10")
    assert (result.exit_code, f"the stored one sets {key} for A:" in result.stderr) == (2, True)
    replay(command, 1, config="[defaults]\nct_ratio = 40")
    assert currents(command) == [2, 40, 2, 40]


def test_a_scenarios_recording_overwrites_neither_the_scenario_nor_itself(command, tmp_path):
    (tmp_path / "mine.toml").write_text("fleet = { devices = 1, readings = 1 }")
    run = ("scenario", "run", "mine.toml", "--data-dir", "data", "--record")
    assert "would overwrite mine.toml" in command(*run, "mine.toml").stderr
    assert command(*run, "data/recording.jsonl").exit_code == 0
    assert "rule.completed.v1" in (tmp_path / "data" / "recording.jsonl").read_text()
