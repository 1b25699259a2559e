"""The benchmark's workload, its equality check and the floor's tapes, on the in-memory adapters."""

import json
import pickle
import subprocess
import sys
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest

from benchmarks.driver import configure
from benchmarks.peers.floor import record_tapes
from benchmarks.peers.results import check_equal, read_results
from benchmarks.report import BenchmarkError
from benchmarks.workload import Workload
from cinga.deployment import Deployment
from pipeline.config.file import Config
from pipeline.contracts.stages import SERVICE_NAMES, TOPICS
from pipeline.times import SystemClock
from services.registry import load_stage
from simulator.clocks import VirtualClock
from simulator.local import LocalPipeline

WORKLOAD = Workload(devices=12)
READINGS = range(36)


def results_of(folder, batch_size=1000, stand_ins=()):
    deployment = Deployment(folder)
    configure(deployment, WORKLOAD)
    with closing(deployment.open_db()) as db:
        config = Config(runner={"batch_size": batch_size})
        pipeline = LocalPipeline(db, config, VirtualClock(SystemClock().now_us()), stand_ins=stand_ins)
        pipeline.accept(WORKLOAD.parsed(READINGS))
        pipeline.drain()
        events = Counter()
        for (topic, _), offsets in pipeline.ports.bus.offsets("test", TOPICS).items():
            events[topic] += offsets.end
        return read_results(db, pipeline.ports.buffers, +events)


def test_runs_in_other_batches_and_at_other_times_are_equal(tmp_path):
    results = results_of(tmp_path / "a")
    check_equal("small batches", results_of(tmp_path / "b", batch_size=5), results)
    assert results["measurements_current"].rows == results["cinga.rule.completed"].rows == 36
    assert results["windows"].rows == 12
    assert results["alarms"].rows > 0


def test_a_peer_that_computes_one_value_wrongly_is_refused(tmp_path):
    calibration = load_stage("calibration")

    def slightly_off(reading):
        outcome = calibration.apply(reading)
        if reading.stream_id == 30:
            outcome.patch["buffers.measurements"]["IRMS_R"] += 0.001
        return outcome

    wrong = results_of(tmp_path / "a", stand_ins=[replace(calibration, apply=slightly_off)])
    with pytest.raises(BenchmarkError, match=r"measurements_current.*windows"):
        check_equal("peer", wrong, results_of(tmp_path / "b"))


def test_the_floor_tapes_every_event_and_row(tmp_path):
    record_tapes(tmp_path, WORKLOAD.metering, [WORKLOAD.parsed(READINGS)])
    calls = [call for service in SERVICE_NAMES for call in pickle.loads((tmp_path / f"{service}.tape").read_bytes())]
    assert {name for name, _ in calls} <= {
        "await_accepted",
        "await_messages",
        "transaction",
        "read",
        "swap",
        "publish",
        "commit",
    }
    assert sum(len(arguments[0]) for name, arguments in calls if name == "publish") == 8 * 36
    statements = [statement for name, arguments in calls if name == "transaction" for statement in arguments[1]]
    assert sum(len(values[1]) for name, values in statements if name == "upsert" and values[0].name == "streams") == 36


@pytest.mark.real
def test_the_peers_have_equal_results_on_real_servers():
    sizes = ["--devices", "40", "--sweeps", "1", "--rounds", "1", "--seconds", "1"]
    done = subprocess.run([sys.executable, "-m", "benchmarks", "peers", *sizes], stdout=subprocess.PIPE, check=True)
    assert json.loads(done.stdout.splitlines()[-1]).keys() >= {"vs_quix_tuned", "vs_quix_idiomatic", "vs_floor"}
