"""`cinga inject` and `cinga heal` on one running pipeline, which each test leaves healed and drained."""

import json
import subprocess

import psutil
import pytest

from cinga.deployment import Deployment
from cinga.injection import Injector
from pipeline.errors import InputError, WorkError
from simulator.faults.registry import KINDS
from tests.processes.running import CINGA, Running, alive, cinga
from tests.waiting import eventually

FLEET_DEVICE = "400000011D081B70"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inject")
    config = folder / "quick.toml"
    config.write_text("[observer]\nbackoff_sec = [0.1]\n")
    with Running(folder / "data", "--devices", 1, "--interval", 0.2, "--config", config) as running:
        yield running


@pytest.fixture
def faults(running):
    injector = Injector(Deployment(running.data_dir))
    yield injector
    injector.heal()


def rows(running, query, *parameters):
    db = Deployment(running.data_dir).open_db()
    with db.read() as tx:
        found = tx.query(query, *parameters)
    db.close()
    return found


def post(running, device_id):
    packet = {"device_id": device_id, "device_time": "2026-03-12T09:49:58Z", "measurements": {"VRMS_R": 230}}
    assert running.post(packet)[0] == 202


def endings(running, device_id):
    return rows(running, "SELECT terminal_status, retry_total FROM runs WHERE device_id = ?", device_id)


def process_of(running, name):
    return psutil.Process(Deployment(running.data_dir).running().pids[name][0])


def test_a_failure_is_aimed_counted_listed_and_healed(running):
    folder = ("--data-dir", running.data_dir)
    assert cinga("inject", "fail", "--stage", "synthesis", "--device", "aimed", "--count", 2, *folder).returncode == 0
    post(running, "AIMED")
    post(running, "SPARED")
    assert eventually(lambda: endings(running, "AIMED")) == [("completed", 2)]
    assert eventually(lambda: endings(running, "SPARED")) == [("completed", 0)]
    listing = cinga("inject", *folder).stdout
    assert all(f"\n  {kind} " in listing for kind in KINDS)
    assert "(fired 2 times, spent)" in listing
    assert cinga("heal", "fail", *folder).stdout.startswith("Healed #")
    assert Injector(Deployment(running.data_dir)).active() == []


def test_one_reading_is_stepped_through_by_hand(running, faults):
    def stage_reached():
        buffers = Deployment(running.data_dir).attached().open_buffers()
        [slot] = buffers.read(["STEPPED"])
        buffers.close()
        return json.loads(slot.buffer)["current_stage"]

    holds = [faults.hold(stage, "STEPPED") for stage in ("calibration", "raw_writer")]
    post(running, "STEPPED")
    for hold, reached in zip(holds, ("streamed", "calibrated"), strict=True):
        eventually(lambda hold=hold: [each.id for each in faults.active() if each.holding] == [hold.id])
        assert stage_reached() == reached
        faults.heal(hold.id)
    assert eventually(lambda: endings(running, "STEPPED")) == [("completed", 0)]


def test_a_crash_that_fires_once_is_still_spent_after_the_restart(running, faults):
    before = process_of(running, "calibration")
    faults.start({"kind": "crash", "stage": "calibration", "after": "swap", "device": "CRASHING"})
    post(running, "CRASHING")
    assert eventually(lambda: endings(running, "CRASHING")) == [("completed", 0)]
    assert not alive([before])
    assert [each.fired for each in faults.active()] == [1]


def test_a_killed_service_stays_down_and_a_flushed_buffer_is_rebuilt(running, faults):
    before = process_of(running, "window")
    faults.start({"kind": "kill", "stage": "window", "for_sec": None})
    assert not alive([before])
    post(running, "FLUSHED")
    eventually(lambda: rows(running, "SELECT 1 FROM measurements_voltage WHERE device_id = 'FLUSHED'"))
    faults.start({"kind": "redis-flush"})
    assert Deployment(running.data_dir).running().pids["window"] == [before.pid]
    faults.heal()
    assert eventually(lambda: endings(running, "FLUSHED")) == [("completed", 0)]
    [(timeline,)] = rows(running, "SELECT timeline FROM traces JOIN runs USING (trace_id) WHERE device_id = 'FLUSHED'")
    assert "observer.buffer.replaced.v1" in timeline


def test_the_simulated_devices_misbehave(running, faults):
    for kind in ("resend", "garbage"):
        faults.start({"kind": kind, "count": 2})
    eventually(lambda: rows(running, "SELECT duplicates, rejected FROM tally") == [(2, 2)])
    faults.start({"kind": "lost-phase", "device": 0, "count": 1})
    dead = "SELECT count(*) FROM measurements_voltage WHERE data ->> 'VRMS_T' < 1"
    eventually(lambda: rows(running, dead) == [(1,)])


def test_an_offline_device_sends_its_backlog_when_it_is_healed(running, faults):
    offline = faults.start({"kind": "offline", "for_sec": 10_000})
    eventually(lambda: faults.active()[0].fired >= 4)
    sent = "SELECT device_time_us FROM packets WHERE device_id = ? AND device_time_us > ? ORDER BY 1"
    assert rows(running, sent, FLEET_DEVICE, offline.start_us + 200_000) == []
    [healed] = faults.heal()
    eventually(lambda: len(rows(running, sent, FLEET_DEVICE, offline.start_us)) > healed.fired + 2)
    times_us = [time_us for (time_us,) in rows(running, sent, FLEET_DEVICE, offline.start_us)]
    assert times_us == list(range(times_us[0], times_us[-1] + 1, 200_000))
    assert times_us[0] <= offline.start_us + 200_000


def test_an_act_that_fails_half_way_is_undone(running, faults):
    faults.start({"kind": "outage", "server": "redis", "for_sec": None})
    with pytest.raises(WorkError, match="kill-everything could not be done: Redis"):
        faults.start({"kind": "kill-everything"})
    assert [each.fault.kind for each in faults.heal()] == ["outage"]
    post(running, "AFTERWARDS")
    assert eventually(lambda: endings(running, "AFTERWARDS")) == [("completed", 0)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fial"], "there is no fault 'fial'"),
        (["fail"], "fail needs --stage"),
        (["kill", "--stage", "rule", "--count", 2], "kill takes no --count"),
        (["fail", "--stage", "rule", "--count", 2**64], "too large"),
        (["sag", "--device", 7], "the simulated devices are 0 to 0"),
    ],
)
def test_a_mistake_is_named(running, arguments, cause):
    refusal = cinga("inject", *arguments, "--data-dir", running.data_dir)
    assert refusal.returncode == 2
    assert cause in refusal.stderr.splitlines()[-1]


def test_a_worker_that_cinga_service_started_is_said_to_be_out_of_reach(running, faults):
    folder = ("--data-dir", running.data_dir)
    with subprocess.Popen([*CINGA, "service", "rule", *folder], stderr=subprocess.DEVNULL) as own:
        try:
            eventually(lambda: rows(running, "SELECT 1 FROM workers WHERE pid = ?", own.pid))
            aimed = cinga("inject", "kill", "--stage", "rule", *folder)
            assert (aimed.returncode, "kill cannot reach rule" in aimed.stderr, faults.active()) == (2, True, [])
            broad = cinga("inject", "lose-event", "--device", "NOBODY", *folder)
            assert (broad.returncode, "does not reach every worker of rule:" in broad.stderr) == (0, True)
            other = cinga("inject", "fail", "--stage", "window", "--device", "NOBODY", *folder)
            assert (other.returncode, other.stderr) == (0, "")
        finally:
            own.terminate()


def test_no_fault_blocks_the_shutdown_or_outlives_it(running):
    faults = Injector(Deployment(running.data_dir))
    faults.start({"kind": "pause", "stage": "window", "delay_sec": 10_000})
    eventually(lambda: process_of(running, "window").status() == psutil.STATUS_STOPPED)
    faults.hold("stream", FLEET_DEVICE)
    for server in ("redis", "database"):
        faults.start({"kind": "outage", "server": server, "for_sec": None})
    children = running.children()
    assert running.stop() == 0
    assert not alive(children)
    assert not (running.data_dir / "faults.json").exists()
    with pytest.raises(InputError, match="no pipeline is running"):
        faults.start({"kind": "redis-flush"})
