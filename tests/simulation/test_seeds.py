import os
import subprocess
import sys
import tomllib

import pytest
from click.testing import CliRunner

from cinga.cli import cli
from simulator.checkers.paths import PATHS
from simulator.faults.registry import KINDS
from simulator.scenarios.model import parse_scenario
from simulator.search.draw import draw_scenario

DIGESTS = """
import hashlib, sys, orjson
import simulator.faults.%s
from simulator.search.draw import draw_scenario
from simulator.world.play import played
for seed in sys.argv[1:]:
    with played(draw_scenario(int(seed))) as evidence:
        print(seed, hashlib.sha256(orjson.dumps(evidence.lines)).hexdigest())
"""


def test_a_hundred_seeds_pass_on_two_processes_and_reach_the_faults_and_paths(tmp_path):
    result = CliRunner().invoke(cli, ["simulate", "--seeds", "1..100", "--jobs", "2", "--data-dir", str(tmp_path)])
    assert result.exit_code == 0, result.output
    assert "100 of 100 seeds passed" in result.stdout
    counts = {name: count for name, count, *_ in (line.split() for line in result.stdout.splitlines() if line)}
    assert int(counts["completed"].replace(",", "")) > 9_000
    never = {name for name in (*KINDS, *PATHS) if counts[name] == "0"}
    assert len(never) <= 2, never  # the rarest need a few hundred seeds


def test_a_seed_gives_the_same_recording_whatever_the_hash_seed_the_imports_and_the_seeds_before_it():
    def digests(hash_seed, first_import, seeds):
        command = [sys.executable, "-c", DIGESTS % first_import, *map(str, seeds)]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        output = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
        return dict(map(str.split, output.splitlines()))

    first = digests("1", "traps.events", range(8))
    assert digests("2", "devices", reversed(range(8))) == first
    assert len(set(first.values())) == 8


def test_every_drawn_scenario_survives_its_own_file_and_every_kind_is_drawn():
    kinds = set()
    for scenario in map(draw_scenario, range(300)):
        assert parse_scenario(scenario.name, tomllib.loads(scenario.to_toml())) == scenario
        kinds |= {fault.kind for fault in scenario.faults}
    assert kinds == set(KINDS)


@pytest.mark.parametrize("seeds", ["9..1", "1-9", "", "-1", "1..", "1e3", "9" * 30])
def test_bad_seeds_are_refused_with_an_example(seeds):
    result = CliRunner().invoke(cli, ["simulate", f"--seeds={seeds}"])
    assert result.exit_code == 2
    assert "such as 1..200" in result.stderr
