"""The readings that every part sends. In one *sweep*, each device of a seeded fleet reports once."""

from collections.abc import Iterator
from typing import Any

import orjson

from pipeline.config.metering import Metering
from pipeline.packet import Packet, Reject
from pipeline.times import SECOND_US, SystemClock, parse_time
from services.ingest.parsing import parse_packet
from simulator.fleet.model import Fleet, MeterFault

_START_US = parse_time("2025-03-03T09:00:00Z")
_STEP_US = 10 * SECOND_US
_SAGGING_DEVICES = 10  # so that there are alarms to compare


class Workload:
    def __init__(self, devices: int) -> None:
        self.devices = devices
        sags = [
            MeterFault("sag", device, _START_US + _STEP_US, _START_US + 5 * _STEP_US)
            for device in range(min(devices, _SAGGING_DEVICES))
        ]
        self._fleet = Fleet(devices, seed=1, faults=sags)
        self.metering = Metering(simulated=self._fleet.settings())
        self.values_per_reading = len(self._fleet.packets(_START_US, [0])[0]["measurements"])

    def packets(self, numbers: range) -> Iterator[dict[str, Any]]:
        """The readings are numbered from 0, sweep after sweep."""
        for sweep in range(numbers.start // self.devices, -(-numbers.stop // self.devices)):
            first = sweep * self.devices
            devices = slice(max(numbers.start - first, 0), numbers.stop - first)
            yield from self._fleet.packets(_START_US + sweep * _STEP_US, devices)

    def bodies(self, numbers: range, packets_each: int) -> list[bytes]:
        """As requests to ingest."""
        parts = (numbers[at : at + packets_each] for at in range(0, len(numbers), packets_each))
        return [orjson.dumps(list(self.packets(part))) for part in parts]

    def parsed(self, numbers: range) -> list[Packet | Reject]:
        """As ingest would store them."""
        now_us, zone = SystemClock().now_us(), self.metering.for_device("").zone
        return [parse_packet(packet, now_us, lambda _: zone) for packet in self.packets(numbers)]
