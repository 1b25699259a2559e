"""A server that an option names is the user's. Here it is one that the test has started."""

from contextlib import ExitStack, closing

import orjson
import pytest
import redis

from cinga.deployment import Deployment
from cinga.injection import Injector
from cinga.runtime.pipeline import ProcessPipeline, RunOptions
from pipeline.contracts.example import EXAMPLE_PACKET
from pipeline.contracts.stages import SERVICE_NAMES, TOPICS
from pipeline.errors import InputError
from pipeline.ports import Message
from simulator.fleet.client import post_until_answered
from tests.adapters.servers import Embedded, clean_environment, running
from tests.processes.running import cinga
from tests.waiting import eventually


@pytest.fixture(scope="module")
def server():
    with running(Embedded("redis")) as server:
        yield server


@pytest.fixture
def client(server):
    with redis.Redis.from_url(server.address) as client:
        client.flushall()
        client.mset({"theirs": "kept", "device_buffer:A": "{}"})
        yield client


def test_faults_leave_it_alone_by_default(tmp_path, server, client):
    deployment = Deployment(tmp_path, redis=server.address)
    with ProcessPipeline(deployment, RunOptions(without=SERVICE_NAMES)):
        for fault, cause in [
            ({"kind": "redis-flush"}, "--allow-outside-faults"),
            ({"kind": "kill-everything"}, "--allow-outside-faults"),
            ({"kind": "outage", "server": "redis"}, "--allow-outside-faults"),
            ({"kind": "delete-buffer", "stage": "window"}, "--allow-outside-faults"),
            ({"kind": "resend"}, "this pipeline has none"),
            ({"kind": "fail", "stage": "rule"}, "cannot reach rule"),
            ({"kind": "crash"}, "cannot reach ingest, stream"),
        ]:
            with pytest.raises(InputError, match=cause):
                Injector(deployment).start(fault)
    assert client.dbsize() == 2


def test_with_the_switch_only_our_keys_and_connections_suffer(tmp_path, server, client):
    deployment = Deployment(tmp_path, redis=server.address)
    others = [name for name in SERVICE_NAMES if name != "ingest"]
    with ProcessPipeline(deployment, RunOptions(without=others, allow_outside_faults=True)) as pipeline:
        faults = Injector(deployment)
        faults.start({"kind": "outage", "server": "redis", "for_sec": None})
        faults.start({"kind": "redis-flush"})
        assert client.keys() == [b"theirs"]
        post_until_answered(pipeline.running.ingest_url, orjson.dumps(EXAMPLE_PACKET))
        eventually(lambda: "cut the connection" in pipeline.log_path.read_text())
        assert client.keys() == [b"theirs"]
        faults.heal()
        eventually(lambda: client.exists(f"device_buffer:{EXAMPLE_PACKET['device_id']}"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "--redis needs --live"),
        (["--live"], "needs --allow-outside-faults"),
        (["--live", "--allow-outside-faults"], "holds a pipeline's buffers"),
    ],
)
def test_a_scenario_does_not_run_over_a_pipeline(tmp_path, server, client, options, cause):
    refusal = cinga("scenario", "run", "redis-flush", "--redis", server.address, "--data-dir", tmp_path, *options)
    assert refusal.returncode == 2
    assert cause in refusal.stderr
    assert client.dbsize() == 2


@pytest.mark.parametrize("broker", ["built-in", pytest.param("real", marks=pytest.mark.real)])
def test_a_scenario_does_not_share_a_pipelines_kafka(tmp_path, broker):
    with ExitStack() as exits:
        kafka = exits.enter_context(clean_environment())["CINGA_KAFKA"] if broker == "real" else None
        options = RunOptions(without=[name for name in SERVICE_NAMES if name != "window"])
        pipeline = exits.enter_context(ProcessPipeline(Deployment(tmp_path / "theirs", kafka=kafka), options))
        bus = exits.enter_context(closing(pipeline.deployment.open_bus()))
        bus.publish([Message("cinga.synth.ready", b"A", b"unparsable")])
        eventually(lambda: sum(committed for committed, _ in bus.offsets("cinga.window", TOPICS).values()))
        before = bus.offsets("cinga.window", TOPICS)
        outside = ("--live", "--allow-outside-faults", "--kafka", pipeline.running.kafka)
        refusal = cinga("scenario", "run", "happy-path", "--data-dir", tmp_path / "mine", *outside)
        assert (refusal.returncode, refusal.stderr.count("\n")) == (2, 1), refusal.stderr
        assert "another pipeline uses the Kafka" in refusal.stderr
        assert bus.offsets("cinga.window", TOPICS) == before
