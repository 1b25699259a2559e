"""What a scenario's devices send and when, and the ground truth of it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import orjson

from pipeline.config.metering import Metering
from pipeline.times import SECOND_US, seconds_to_us
from simulator.faults.base import Firing
from simulator.faults.devices import DeviceFault, MeterTrouble, Sending
from simulator.faults.schedule import dice_of
from simulator.fleet.faults import MeterFault
from simulator.fleet.ids import device_id_of
from simulator.fleet.model import Fleet

if TYPE_CHECKING:
    from simulator.scenarios.model import Scenario

Key = tuple[str, int]  # a reading's device and device time

_PACKETS_PER_POST = 5_000


class Post(NamedTuple):
    """One request. A device sends its posts in order, each again and again until it is answered."""

    at_sec: float
    device_id: str
    body: bytes
    readings: tuple[Key, ...]  # that ingest must store
    bad: int  # how many packets it must reject


@dataclass
class Traffic:
    posts: list[Post]  # by time
    truth: dict[Key, dict[str, float]]  # on the primary side
    metering: Metering
    meter_faults: list[MeterFault]
    firings: list[Firing]  # of the devices' faults


def plan_traffic(scenario: "Scenario", start_us: int) -> Traffic:
    """The devices' clocks end at `start_us`, so that no reading is from the future."""
    plan = scenario.fleet
    step_us = seconds_to_us(plan.step_sec) // 1000 * 1000
    first_us = start_us // SECOND_US * SECOND_US - plan.readings * step_us
    sendings = [
        Sending(device, turn * plan.every_sec, first_us + turn * step_us, turn * plan.every_sec)
        for turn in range(plan.readings)
        for device in range(plan.devices)
    ]
    firings, meter_faults = [], []
    for position, fault in enumerate(scenario.faults):
        if isinstance(fault, DeviceFault):
            struck = _struck(fault, sendings, scenario.seed)
            for sending in struck:
                fault.alter(sending)
                at_us = start_us + seconds_to_us(sending.due_sec)
                firings.append(Firing(position, fault.kind, at_us, None, device_id_of(sending.device)))
            if isinstance(fault, MeterTrouble):
                turns = [(sending.device, round(sending.due_sec / plan.every_sec)) for sending in struck]
                meter_faults += _meter_faults(fault, turns, first_us, step_us)
    fleet = Fleet(plan.devices, scenario.seed, plan.every_sec, meter_faults)
    traffic = Traffic([], {}, Metering({}, fleet.settings()), meter_faults, firings)
    _write_posts(traffic, fleet, sendings)
    return traffic


def _struck(fault: DeviceFault, sendings: list[Sending], seed: int) -> list[Sending]:
    dice = dice_of(fault, seed)
    due = [each for each in sendings if fault.covers(each.due_sec) and fault.aims_at(device_id_of(each.device))]
    return [each for each in due if dice.random() < fault.probability][: fault.count]


def _meter_faults(fault: MeterTrouble, turns: list[tuple[int, int]], first_us: int, step_us: int) -> list[MeterFault]:
    """Each begins and ends half way between two readings."""
    firsts, lasts, from_us = dict(reversed(turns)), dict(turns), first_us - step_us // 2
    return [
        MeterFault(fault.meter_kind, device, from_us + firsts[device] * step_us, from_us + (last + 1) * step_us)
        for device, last in lasts.items()
    ]


def _write_posts(traffic: Traffic, fleet: Fleet, sendings: list[Sending]) -> None:
    times_us = sorted({sending.time_us for sending in sendings})
    keys = [(device_id, time_us) for time_us in times_us for device_id in fleet.device_ids]
    packets = dict(zip(keys, fleet.packets(times_us), strict=True))
    truth = dict(zip(keys, fleet.primary_values(times_us), strict=True))
    requests: dict[tuple[float, str], list[tuple[Key, bool]]] = defaultdict(list)
    for sending in sendings:
        device_id = fleet.device_ids[sending.device]
        key = device_id, sending.time_us
        traffic.posts += [Post(sending.send_sec, device_id, body, (), 1) for body in sending.garbage]
        for at_sec in (sending.send_sec, *sending.resend_sec):
            requests[at_sec, device_id].append((key, sending.valid))
        if sending.valid:
            traffic.truth[key] = truth[key]
    for (at_sec, device_id), items in requests.items():
        for first in range(0, len(items), _PACKETS_PER_POST):
            part = items[first : first + _PACKETS_PER_POST]
            good = tuple(key for key, valid in part if valid)
            body = orjson.dumps([packets[key] for key, _ in part])
            traffic.posts.append(Post(at_sec, device_id, body, good, len(part) - len(good)))
    traffic.posts.sort(key=lambda post: post.at_sec)
