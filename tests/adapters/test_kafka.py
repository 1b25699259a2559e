"""What only a bus with a broker does: outages, topics, options, and agreement with Kafka's own client."""

import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from infra.kafka_server import java
from pipeline.bus import kafka_consumer
from pipeline.bus.kafka import KafkaBus
from pipeline.bus.partitioner import partition_of
from pipeline.errors import InputError, Outage
from pipeline.ports import Message
from tests.adapters.buses import Rig, take, take_all
from tests.adapters.servers import Embedded, real_servers, running, unique
from tests.waiting import eventually

real = pytest.mark.real


@pytest.fixture(params=["built-in", pytest.param("kafka", marks=real)])
def doomed(request):
    """A bus whose broker the test may kill."""
    if request.param == "kafka":
        with Rig(real_servers().kafka) as rig:
            yield rig
    else:
        with running(Embedded("broker")) as server, Rig(server) as rig:
            yield rig


def test_work_goes_on_after_a_killed_broker_is_back(doomed, impatient, capfd):
    consumer = doomed.join()
    doomed.publish(40)
    take(consumer, 40)
    consumer.commit()
    doomed.wait_for_totals(consumer, 40, 40)

    doomed.server.kill()
    be_patient = impatient()
    with pytest.raises(Outage, match="Kafka"):
        doomed.publish(5)
    with pytest.raises(Outage, match="Kafka"):
        doomed.totals()
    be_patient()
    doomed.server.start()

    # More than before, so that an offset from before the kill is valid again in an emptied log.
    later = doomed.messages(100)
    eventually(lambda: doomed.bus.publish(later) is None)
    take_all(consumer, later)
    end = 100 if isinstance(doomed.server, Embedded) else 140  # the five that failed never arrive
    eventually(lambda: consumer.poll(1000, 0.02) is None or consumer.commit() or doomed.totals() == (end, end))
    assert capfd.readouterr().err == ""


@real
def test_a_broker_that_lost_its_disk_gets_its_topics_back():
    with Rig(real_servers().kafka, partitions=6) as rig:
        consumer = rig.join()
        take_all(consumer, rig.publish(40))
        consumer.commit()
        rig.wait_for_totals(consumer, 40, 40)
        rig.server.restart_empty()
        later = rig.messages(100)
        eventually(lambda: rig.bus.publish(later) is None)
        take_all(consumer, later)
        assert len(rig.bus.offsets(rig.group, rig.topics)) == 12


@real
def test_a_member_that_was_expelled_commits_nothing_and_joins_again():
    with Rig(real_servers().kafka, options={"session.timeout.ms": 6000, "max.poll.interval.ms": 6000}) as rig:
        silent = rig.join()
        sent = rig.publish(20)
        take(silent, 20)
        before = silent.assignment()
        successor = rig.join()
        take_all(successor, sent)
        silent.commit()
        rig.leave(successor)
        take_all(silent, sent)
        assert silent.assignment() != before
        assert rig.totals() == (0, 20)


@real
def test_a_commit_that_was_lost_is_repeated_with_no_new_message():
    with Rig(real_servers().kafka) as rig:
        consumer = rig.join()
        rig.publish(20)
        take(consumer, 20)
        consumer.commit()
        rig.wait_for_totals(consumer, 20, 20)
        # The broker has no way to drop one commit, so the member's own client takes it back.
        start = [kafka_consumer.TopicPartition(rig.topic, index, 0) for index in range(4)]
        consumer._consumer.commit(offsets=start, asynchronous=False)
        assert rig.totals() == (0, 20)
        rig.wait_for_totals(consumer, 20, 20)


def test_records_that_the_built_in_broker_dropped_are_passed_over(broker):
    with Rig(broker) as rig:
        consumer = rig.join()
        rig.bus.publish([Message(rig.topic, b"device", b"first")])
        take(consumer, 1)
        consumer.commit()
        rig.leave(consumer)
        for number in range(16):
            last = Message(rig.topic, b"device", bytes([number]) * 500_000)
            rig.bus.publish([last])
        committed, end = rig.totals()
        assert 1 < committed < end == 17
        assert take(rig.join(), end - committed)[-1] == last


def test_a_batch_larger_than_the_producers_queue_is_published_whole(broker):
    with Rig(broker, options={"queue.buffering.max.messages": 10}) as rig:
        sent = rig.publish(95)
        assert set(take(rig.join(), 95)) == set(sent)


def test_an_unreachable_broker_is_one_line(impatient):
    impatient()
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{refusing.getsockname()[1]}"
        with pytest.raises(InputError, match=rf"\Acannot use Kafka at {address}: .*refused.*\Z"):
            KafkaBus(address).prepare(["topic"], 4)


def test_a_bad_option_is_named_and_a_secret_is_not(broker):
    options = {"sasl.password": "hunter2", "security.protocol": "hunter2"}
    with pytest.raises(InputError, match=r"security\.protocol") as refusal:
        KafkaBus(broker.address, options=options).prepare(["topic"], 4)
    assert "hunter2" not in str(refusal.value)


@real
def test_missing_topics_get_the_count_of_the_others_even_in_a_race():
    address = real_servers().kafka.address
    topics = [unique("topic") for _ in range(5)]
    KafkaBus(address).prepare(topics[:1], 6)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: KafkaBus(address).prepare(topics, 2), range(4)))
    places = set(KafkaBus(address).offsets("nobody", topics))
    assert places == {(topic, index) for topic in topics for index in range(6)}


@real
def test_unequal_partition_counts_are_refused_by_name():
    bus = KafkaBus(real_servers().kafka.address)
    small, large = unique("small"), unique("large")
    bus.prepare([small], 2)
    bus.prepare([large], 3)
    with pytest.raises(InputError, match=f"{small} has 2, {large} has 3"):
        bus.prepare([small, large], 2)


@real
@pytest.mark.parametrize("partitions", [4, 7])
def test_the_java_client_puts_each_device_on_the_same_partition(partitions):
    address = real_servers().kafka.address
    theirs, ours = unique("java"), unique("cinga")
    devices = [f"4000{n * 7919:012X}" for n in range(200)] + [f"sayaç-{'x' * n}" for n in range(20)]
    bus = KafkaBus(address)
    bus.prepare([theirs, ours], partitions)
    command = [*java(), str(Path(__file__).with_name("Produce.java")), address, theirs]
    printed = subprocess.run(command, input="\n".join(devices).encode(), capture_output=True, check=True).stdout
    by_java = [int(line) for line in printed.split()]
    assert set(by_java) == set(range(partitions))
    assert [partition_of(device.encode(), partitions) for device in devices] == by_java

    ends = [0] * partitions
    for device, partition in zip(devices, by_java, strict=True):
        bus.publish([Message(ours, device.encode(), b"")])
        ends[partition] += 1
        offsets = bus.offsets("nobody", [ours])
        assert [offsets[ours, index].end for index in range(partitions)] == ends, device
