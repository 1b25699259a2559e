"""A bus under test, with topics and a group of its own."""

from pipeline.bus.kafka import KafkaBus
from pipeline.bus.memory import MemoryBus
from pipeline.ports import Message
from tests.adapters.servers import unique
from tests.waiting import eventually


class Rig:
    def __init__(self, server=None, *, options=None, partitions=4):
        self.server = server
        self.topic, self.other_topic = self.topics = [unique("first"), unique("second")]
        self.group = unique("group")
        self._consumers = []
        self._count = 0
        if server is None:
            self.bus = MemoryBus()
        else:
            self.bus = KafkaBus(server.address, options=options or {}, with_headers=True)
            # As under `cinga run`, where the services find their topics made.
            KafkaBus(server.address).prepare(self.topics, partitions)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for consumer in list(self._consumers):
            self.leave(consumer)
        self.bus.close()

    def join(self, group=None):
        self._consumers.append(self.bus.consumer(group or self.group, self.topics))
        return self._consumers[-1]

    def leave(self, consumer):
        self._consumers.remove(consumer)
        consumer.close()

    def messages(self, count, topic=None):
        """New messages, each with a value of its own, for 20 devices."""
        numbers = range(self._count, self._count + count)
        self._count += count
        return [Message(topic or self.topic, b"device-%d" % (n % 20), b"%d" % n) for n in numbers]

    def publish(self, count, topic=None):
        messages = self.messages(count, topic)
        self.bus.publish(messages)
        return messages

    def totals(self):
        """The committed and the end offsets, summed."""
        return tuple(map(sum, zip(*self.bus.offsets(self.group, self.topics).values(), strict=True)))

    def wait_for_totals(self, consumer, committed, end):
        eventually(lambda: consumer.poll(1, 0.02) == [] and self.totals() == (committed, end))


def take(consumer, count, limit=1000):
    """Poll until `count` messages have come."""
    taken = []

    def enough():
        while len(taken) < count and (batch := consumer.poll(min(limit, count - len(taken)), 0.05)):
            assert len(batch) <= limit
            taken.extend(batch)
        return len(taken) >= count

    eventually(enough)
    return taken


def take_all(consumer, messages):
    """Poll until each of these has come. Others, and repeats, may come too."""
    missing = set(messages)
    eventually(lambda: missing.difference_update(consumer.poll(1000, 0.05)) or not missing)
