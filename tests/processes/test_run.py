import json
import os
import re
import signal
import socket
import subprocess
from contextlib import closing

import psutil
import pytest
import redis

from pipeline.bus.kafka import KafkaBus
from pipeline.contracts.example import EXAMPLE_PACKET
from pipeline.contracts.stages import SERVICE_NAMES
from pipeline.ports import Message
from services.ingest.parsing import MAX_BODY_BYTES
from tests.core.bench import packet
from tests.processes.running import CINGA, Running, alive, cinga
from tests.waiting import eventually

OWN_CALIBRATION = """
from pathlib import Path
from pipeline.errors import StageError
from pipeline.stage import Stage
from services.calibration import calibrate

def unless_broken(reading):
    if Path(__file__).with_name("broken").exists():
        raise StageError("BROKEN", "on purpose", retryable=False)
    return calibrate(reading)

STAGE = Stage("calibration", unless_broken)
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "cinga.toml").write_text("[defaults]\nct_ratio = 20\n")
    return tmp_path / "cinga.toml"


def test_the_contracts_example_through_the_processes(tmp_path, config):
    record = tmp_path / "record.jsonl"
    with Running(tmp_path / "data", "--config", config, "--record", record) as run:
        children, services = run.children(), run.status()["services"]
        assert [service["name"] for service in services] == list(SERVICE_NAMES)
        assert len({service["pid"] for service in services} & {child.pid for child in children}) == 8
        assert run.post(EXAMPLE_PACKET) == (202, {"accepted": 1, "duplicate": 0, "rejected": []})
        run.await_readings(completed=1)
        with redis.Redis.from_url(re.search(r"Redis +(\S+)", run.greeting)[1]) as client:
            assert client.keys("device_buffer:*") == []
        assert run.post(b" " * (MAX_BODY_BYTES // 16))[0] == 400
        assert run.post(EXAMPLE_PACKET, Origin="https://example.org")[0] == 403
        live = cinga("validate", "--live", "--duration", 3, "--data-dir", tmp_path / "data")
        assert (live.returncode, live.stdout) == (0, "8 checked, 0 at fault\n")
        assert run.stop() == 0
    assert "1 completed" in run.summary
    assert alive(children) == []
    writes = [line for line in map(json.loads, record.read_text().splitlines()) if "buffer" in line]
    assert [line["value"] and line["value"]["state_version"] for line in writes] == [1, 2, 3, 4, 5, 6, None]
    synthesized = writes[4]["value"]
    assert (synthesized["current_stage"], synthesized["buffers"]["measurements"]["IRMS_R"]) == ("synthesized", 252.572)
    assert {"VRMS_A": 229.553, "IRMS_A": 248.582}.items() <= synthesized["buffers"]["synthesis"].items()
    [logged] = run.export("event-log")
    assert (logged["terminal_status"], logged["cleanup_result"]) == ("completed", "deleted")
    assert cinga("validate", record).returncode == 0


def test_a_burst_survives_sigkill_of_every_process(tmp_path, config):
    burst = [packet(f"D{device}", second, IRMS_R=device + second / 100) for device in range(12) for second in range(25)]
    with Running(tmp_path / "data", "--config", config) as run:
        everyone = [psutil.Process(run.process.pid), *run.children()]
        rule = psutil.Process(run.pid_of("rule"))
        assert run.post(burst[::2])[1]["accepted"] == 150
        eventually(lambda: run.status()["readings"]["completed"])
        rule.suspend()  # so that the kill is sure to find runs in mid-flight, already scaled
        assert run.post(burst[1::2])[1]["accepted"] == 150
        for process in everyone:
            process.kill()
    assert run.status()["readings"]["completed"] < 300
    with Running(tmp_path / "data") as run:
        run.await_readings(completed=300, waiting=0, in_progress=0)
        assert run.post(burst)[1] == {"accepted": 0, "duplicate": 300, "rejected": []}
    stored = sorted((row["device_id"], row["device_time"], row["IRMS_R"]) for row in run.export("readings"))
    assert stored == sorted(
        (p["device_id"], p["device_time"], round(p["measurements"]["IRMS_R"] * 20, 6)) for p in burst
    )
    assert sum(window["count"] for window in run.export("windows") if window["size"] == "10m") == 300


def test_dead_processes_are_restarted_and_a_killed_supervisor_leaves_no_orphan(tmp_path):
    with Running(tmp_path, "--devices", 5, "--interval", 0.5) as run:
        eventually(lambda: run.status()["readings"]["completed"])
        first = run.children()
        for child in first:
            child.kill()
        before = run.status()["accepted"]
        eventually(lambda: run.status()["readings"]["completed"] > before + 5)
        second = alive(run.children())
        assert len(second) == len(first)
        os.kill(run.pid_of("window"), signal.SIGSTOP)
        run.process.kill()
        eventually(lambda: not alive(second))
    assert run.status()["readings"]["permanent_failed"] == 0


def test_redrive_and_reprocess_work_through_a_running_pipeline_and_without_one(tmp_path, config):
    data, broken = ["--data-dir", tmp_path / "data"], tmp_path / "broken"
    (tmp_path / "mine.py").write_text(OWN_CALIBRATION)
    broken.touch()
    with Running(tmp_path / "data", "--config", config, "--stage", tmp_path / "mine.py") as run:
        run.post([packet(second=0), packet(second=1)])
        run.await_readings(permanent_failed=2)
        still_broken = cinga("redrive", *data)
        assert (still_broken.returncode, "BROKEN: on purpose" in still_broken.stderr) == (1, True)
        broken.unlink()
        assert cinga("redrive", 1, *data).returncode == 0
        assert cinga("redrive", 1, *data).returncode == 2
        config.write_text("[defaults]\nct_ratio = 10\n")
        until = packet(second=1)["device_time"]
        assert cinga("reprocess", "--device", "A", "--to", until, "--config", config, *data).returncode == 0
        assert [row["IRMS_R"] for row in run.export("readings")] == [126.286]
    assert cinga("redrive", *data).returncode == 0
    assert [row["IRMS_R"] for row in run.export("readings")] == [126.286, 126.286]
    with Running(tmp_path / "data", "--fresh") as run:
        assert (run.status()["accepted"], run.export("readings")) == (0, [])


def test_a_service_of_ones_own_a_token_and_a_poison_message(tmp_path):
    with Running(tmp_path, "--without", "window", "--token", "hunter2") as run:
        assert not any(
            "hunter2" in " ".join(each.cmdline()) for each in (psutil.Process(run.process.pid), *run.children())
        )
        assert run.post(packet())[0] == run.post(packet(), Authorization="Bearer guess")[0] == 401
        with closing(KafkaBus(re.search(r"Kafka +(\S+)", run.greeting)[1])) as bus:
            bus.publish([Message("cinga.stream.created", b"A", b'{"device_id":')])
            assert run.post(packet(), Authorization="Bearer hunter2")[0] == 202
            own = subprocess.Popen([*CINGA, "service", "window", "--data-dir", tmp_path], stderr=subprocess.DEVNULL)
            try:
                run.await_readings(completed=1)
            finally:
                own.terminate()
            assert own.wait(30) == 0
            assert sum(end for _, end in bus.offsets("anyone", ["cinga.dlq"]).values()) == 1
        in_use = cinga("run", "--data-dir", tmp_path, "--port", 0, "--console-port", 0)
        assert (in_use.returncode, in_use.stderr.count("\n"), "is in use" in in_use.stderr) == (2, 1, True)
    assert "hunter2" not in run.greeting + (tmp_path / "cinga.log").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--port {taken}", "{taken}: address already in use"),
        ("--console-port {taken}", "--console-port"),
        ("--host 0.0.0.0", "needs a token"),
        ("--config absent.toml", "absent.toml"),
        ("--redis redis://:hunter2@127.0.0.1:{closed}", "Redis"),
        ("--db postgresql://cinga:hunter2@127.0.0.1:{closed}/cinga", "PostgreSQL"),
        ("--kafka 127.0.0.1:{closed}", "Kafka"),
        ("--db mysql://cinga:hunter2@127.0.0.1", "postgresql://"),
        ("--workers 2", "--kafka"),
    ],
)
def test_a_bad_start_is_one_line_that_names_the_cause(tmp_path, options, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ports = {"taken": taken.getsockname()[1], "closed": closed.getsockname()[1]}
        result = cinga(
            "run", "--data-dir", tmp_path, "--port", 0, "--console-port", 0, *options.format(**ports).split()
        )
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert cause.format(**ports) in result.stderr
    assert "hunter2" not in result.stderr
