"""Two workers a service on real Kafka, Redis and PostgreSQL, under load and the default timers."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest
from confluent_kafka.admin import AdminClient

from cinga.deployment import Deployment
from cinga.live_scenario.play import staged
from pipeline.buffers.memory import EMPTY
from pipeline.contracts.recording_check import OUTSIDE
from pipeline.contracts.stages import group_of
from pipeline.times import SECOND_US, SystemClock
from simulator.checkers.paths import PATHS
from simulator.checkers.verdict import GUARANTEES, judge
from simulator.faults.acts import Kill, RedisFlush, ServerOutage
from simulator.faults.base import Firing
from simulator.fleet.ids import device_id_of
from simulator.recording import buffer_line
from simulator.scenarios.model import FleetPlan, Scenario
from tests.adapters.servers import clean_environment, real_servers
from tests.waiting import eventually

pytestmark = pytest.mark.real

FLEET = FleetPlan(devices=40, readings=40, every_sec=0.5, step_sec=30)
VICTIMS = ("ingest", "calibration", "window", "observer")


class Cluster:
    def __init__(self, performance):
        self.pipeline, self.theatre = performance.pipeline, performance.theatre
        self.servers = real_servers()

    def workers(self, service):
        return [child for child in self.pipeline.supervisor.children if child.name == service]

    def await_members(self, count):
        """Until Kafka has shared each victim's partitions among so many workers."""

        def settled():
            groups = admin.describe_consumer_groups([group_of(service) for service in VICTIMS]).values()
            members = [group.result().members for group in groups]
            return all(len(each) == count and all(one.assignment.topic_partitions for one in each) for each in members)

        admin = AdminClient({"bootstrap.servers": self.servers.kafka.address, "log_level": 0})
        eventually(lambda: settled() or time.sleep(0.2))

    def await_work_in_flight(self):
        eventually(lambda: self.pipeline.tally().in_progress >= 5)


def workers_join_and_leave(cluster):
    for service in VICTIMS:
        cluster.pipeline.start_child(service)
    cluster.await_members(3)
    cluster.await_work_in_flight()
    cluster.pipeline.supervisor.dismiss([cluster.workers(service)[0] for service in VICTIMS])
    cluster.await_members(2)
    return Kill(service="observer")


def workers_are_killed(cluster):
    for service in VICTIMS:
        cluster.workers(service)[0].process.kill()
    return Kill(service="observer")


def workers_are_stopped_past_their_session(cluster):
    stopped = [cluster.workers(service)[0].process for service in VICTIMS]
    with cluster.theatre.recording_turn():  # or one could take the recording's lock to sleep with it
        for process in stopped:
            process.send_signal(signal.SIGSTOP)
        eventually(lambda: all(psutil.Process(each.pid).status() == psutil.STATUS_STOPPED for each in stopped))
    cluster.await_members(1)
    completed = cluster.pipeline.tally().completed
    eventually(lambda: cluster.pipeline.tally().completed > completed)
    for process in stopped:
        process.send_signal(signal.SIGCONT)
    cluster.await_members(2)
    return Kill(service="observer")


def kafka_is_killed(cluster):
    cluster.servers.kafka.kill()
    eventually(lambda: "waiting for Kafka" in cluster.pipeline.log_path.read_text())
    cluster.servers.kafka.start()
    return ServerOutage(server="kafka")


def redis_restarts_empty(cluster):
    eventually(lambda: len(cluster.theatre.ports.buffers.device_ids()) >= 5)
    cluster.servers.redis.kill()
    with cluster.theatre.recording_turn() as lines:
        lines += [buffer_line(device_id_of(index), OUTSIDE, EMPTY) for index in range(FLEET.devices)]
    cluster.servers.redis.restart_empty()
    return RedisFlush()


def postgres_restarts(cluster):
    cluster.servers.postgres.stop()
    eventually(lambda: "waiting for PostgreSQL" in cluster.pipeline.log_path.read_text())
    cluster.servers.postgres.start()
    return ServerOutage(server="database")


@pytest.fixture(scope="module")
def environment():
    with clean_environment() as environment:
        yield environment


@pytest.mark.parametrize(
    "disturb",
    [
        workers_join_and_leave,
        workers_are_killed,
        workers_are_stopped_past_their_session,
        kafka_is_killed,
        redis_restarts_empty,
        postgres_restarts,
    ],
)
def test_the_guarantees_hold(disturb, environment, tmp_path):
    """`disturb` returns the fault that tells the checkers what kind of thing has happened."""
    servers = {variable.removeprefix("CINGA_").lower(): address for variable, address in environment.items()}
    scenario = Scenario(disturb.__name__, workers=2, heal_after_sec=60, fleet=FLEET)
    with staged(scenario, Deployment(tmp_path, **servers)) as performance, ThreadPoolExecutor() as pool:
        cluster = Cluster(performance)
        conducted = pool.submit(performance.director.conduct)
        cluster.await_members(2)
        eventually(lambda: cluster.pipeline.tally().completed >= FLEET.devices)
        cluster.await_work_in_flight()
        began_us = SystemClock().now_us()
        fault = disturb(cluster)
        fault = fault.model_copy(update={"for_sec": (SystemClock().now_us() - began_us) / SECOND_US})
        conducted.result()
        performance.director.course.firings.append(Firing(0, fault.kind, began_us))
        with performance.evidence() as evidence:
            evidence.scenario = replace(scenario, faults=(fault,))
            assert [finding for finding in judge(evidence, GUARANTEES) if finding.problems] == []
            assert PATHS["completed"].count(evidence) == FLEET.devices * FLEET.readings
            assert PATHS["redriven"].count(evidence) == 0
    assert "deadlock" not in (tmp_path / "cinga.log").read_text()
