"""The contract of `Bus`, on every implementation."""

import pytest

from pipeline.bus.partitioner import partition_of
from pipeline.ports import Message, Offsets
from tests.adapters.buses import Rig, take, take_all
from tests.adapters.servers import real_servers
from tests.waiting import eventually

KAFKA = pytest.param("kafka", marks=pytest.mark.real)
groups = pytest.mark.parametrize("rig", ["memory", KAFKA], indirect=True)  # the built-in broker has one member


@pytest.fixture(params=["memory", "built-in", KAFKA])
def rig(request):
    if request.param == "memory":
        made = Rig()
    elif request.param == "built-in":
        made = Rig(request.getfixturevalue("broker"))
    else:
        made = Rig(real_servers().kafka)
    with made:
        yield made


def test_a_message_arrives_as_it_was_sent(rig):
    sent = [
        Message(rig.topic, b"a", bytes(range(256)), (("retry_count", "2"), ("cause", "ölçüm"))),
        Message(rig.topic, None, b"no key"),
        Message(rig.other_topic, b"b", b""),
    ]
    rig.bus.publish([])
    rig.bus.publish(sent)
    assert set(take(rig.join(), 3)) == set(sent)


def test_a_key_keeps_its_order_over_small_polls(rig):
    sent = rig.publish(150) + rig.publish(150)
    taken = take(rig.join(), 300, limit=7)
    assert sorted(taken, key=lambda message: message.key) == sorted(sent, key=lambda message: message.key)


def test_a_key_goes_to_the_partition_that_partition_of_names(rig):
    places = [partition_of(message.key, 4) for message in rig.publish(47)]
    expected = {(rig.topic, index): Offsets(0, places.count(index)) for index in range(4)}
    assert rig.bus.offsets(rig.group, [rig.topic]) == expected


def test_each_group_gets_every_message(rig):
    sent = set(rig.publish(10))
    assert set(take(rig.join(), 10)) == sent
    assert set(take(rig.join(rig.group + "-2"), 10)) == sent


def test_a_successor_starts_after_the_commit_and_not_after_the_poll(rig):
    first = rig.join()
    rig.publish(30)
    take(first, 30)
    first.commit()
    unfinished = rig.publish(10, rig.other_topic) + rig.publish(10)
    take(first, 20)
    rig.leave(first)
    second = rig.join()
    assert set(take(second, 20)) == set(unfinished)
    assert second.poll(100, 0.05) == []


def test_offsets_follow_commits(rig):
    consumer = rig.join()
    rig.publish(25)
    take(consumer, 25)
    assert rig.totals() == (0, 25)
    consumer.commit()
    rig.publish(5)
    take(consumer, 5)
    rig.wait_for_totals(consumer, 25, 30)
    consumer.commit()
    rig.wait_for_totals(consumer, 30, 30)


def test_a_lone_member_owns_every_key(rig):
    consumer = rig.join()
    sent = rig.publish(20)
    take(consumer, 20)
    assignment = consumer.assignment()
    assert all(consumer.owns(message.key) for message in sent)
    consumer.poll(1, 0.02)
    assert consumer.assignment() == assignment


def share(first, second, keys):
    first.poll(1000, 0.02)
    second.poll(1000, 0.02)
    return any(map(second.owns, keys)) and all(first.owns(key) != second.owns(key) for key in keys)


@groups
def test_two_members_split_the_keys_alike_on_every_topic(rig):
    first = rig.join()
    keys = [message.key for message in rig.publish(20)]
    take(first, 20)
    first.commit()
    alone = first.assignment()
    second = rig.join()
    eventually(lambda: share(first, second, keys))
    assert first.assignment() != alone

    sent = rig.publish(20) + rig.publish(20, rig.other_topic)
    for member in (first, second):
        own = {message for message in sent if member.owns(message.key)}
        assert own
        assert set(take(member, len(own))) == own

    left_undone = [message for message in sent if second.owns(message.key)]
    rig.leave(second)
    take_all(first, left_undone)
    assert all(map(first.owns, keys))


@groups
def test_a_commit_leaves_lost_partitions_alone(rig):
    first = rig.join()
    sent = rig.publish(20)
    take(first, 20)
    second = rig.join()
    eventually(lambda: share(first, second, [message.key for message in sent]))
    kept = [message for message in sent if first.owns(message.key)]
    eventually(lambda: first.poll(1000, 0.02) is None or first.commit() or rig.totals()[0] >= len(kept))
    assert rig.totals() == (len(kept), 20)
