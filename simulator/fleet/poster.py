"""Sends a fleet's readings over HTTP, in real time.

Devices share requests, as behind gateways, and the gateways take turns over the interval. A backlog costs no memory:
packets are a function of time, so the poster keeps only the number of the first turn that is not yet answered.
"""

import logging
import threading
from contextlib import closing
from itertools import pairwise

import orjson

from pipeline.errors import WorkError
from pipeline.times import SECOND_US, SystemClock, seconds_to_us
from simulator.fleet.client import IngestClient
from simulator.fleet.model import Fleet

_log = logging.getLogger(__name__)
_PACKETS_PER_REQUEST = 500
_TURNS_PER_SEC = 5


class Schedule:
    """Turn `n` belongs to gateway `n % gateways`. Turns count from 1970, so a restart keeps each device's rhythm."""

    def __init__(self, fleet: Fleet) -> None:
        devices = len(fleet.device_ids)
        self._interval_us = seconds_to_us(fleet.interval_sec)
        spread = min(devices, int(fleet.interval_sec * _TURNS_PER_SEC))
        self._gateways = max(spread, -(-devices // _PACKETS_PER_REQUEST))
        edges = [devices * gateway // self._gateways for gateway in range(self._gateways + 1)]
        self._devices = [slice(first, last) for first, last in pairwise(edges)]

    def first_turn(self, now_us: int) -> int:
        return now_us * self._gateways // self._interval_us

    def time_us(self, turn: int) -> int:
        return turn * self._interval_us // self._gateways // 1000 * 1000  # meters count milliseconds

    def devices(self, turn: int) -> slice:
        return self._devices[turn % self._gateways]


def run_fleet(fleet: Fleet, url: str, stop: threading.Event, token: str | None = None) -> int:
    """Report until `stop` is set, and return how many packets were acknowledged."""
    if not fleet.device_ids:
        return 0
    clock, schedule = SystemClock(), Schedule(fleet)
    turn, acknowledged = schedule.first_turn(clock.now_us()), 0
    with closing(IngestClient(url, token)) as client:
        while not stop.wait(max(0, schedule.time_us(turn) - clock.now_us()) / SECOND_US):
            packets, turn = _due_packets(fleet, schedule, turn, clock.now_us())
            if not packets:  # the devices of this turn are offline
                continue
            answer = client.post_until_answered(orjson.dumps(packets), stop)
            if answer is None:
                break
            if answer.status not in (202, 400):
                raise WorkError(f"ingest answered the fleet with {answer.status}: {answer.body[:200]!r}")
            rejected = answer.json()["rejected"]
            acknowledged += len(packets) - len(rejected)
            if rejected:
                _log.warning("ingest rejected %d of the fleet's packets: %s", len(rejected), rejected[0]["reason"])
    return acknowledged


def _due_packets(fleet: Fleet, schedule: Schedule, turn: int, now_us: int) -> tuple[list[object], int]:
    """This turn's packets and, after a delay, those of the overdue turns that fit in the request; and the next turn."""
    packets: list[object] = []
    while True:
        packets += fleet.packets(schedule.time_us(turn), schedule.devices(turn))
        turn += 1
        coming = schedule.devices(turn)
        if schedule.time_us(turn) > now_us or len(packets) + coming.stop - coming.start > _PACKETS_PER_REQUEST:
            return packets, turn
