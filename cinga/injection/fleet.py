"""The simulated fleet of a running pipeline, under the devices' faults."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cinga.injection.board import Board
from cinga.injection.traps import Traps
from pipeline.times import SECOND_US, format_time, seconds_to_us
from simulator.faults.devices import DeviceFault, MeterTrouble, Sending
from simulator.fleet.model import ALL_DEVICES, Devices, Fleet, MeterFault

_OVERDUE_PER_TURN = 1_000


class FaultyFleet(Fleet):
    def __init__(
        self, devices: int, seed: int, interval_sec: float, board: Board, traps: Traps, post: Callable[[bytes], object]
    ) -> None:
        """`post` sends a body that is no packet."""
        super().__init__(devices, seed, interval_sec)
        self._board = board
        self._traps = traps
        self._post = post
        self._put_off: list[tuple[int, int, dict[str, Any]]] = []  # when it is due, the injection's id, the packet
        self._troubles: dict[int, dict[int, MeterFault]] = defaultdict(dict)  # by device, then by injection

    def packets(self, time_us: ArrayLike, devices: Devices = ALL_DEVICES) -> list[dict[str, Any]]:
        """What the devices send in one turn of the poster, with what they had put off until now."""
        faults = self._traps.armed(DeviceFault, "fleet")
        if not faults and not self._put_off:
            return super().packets(time_us, devices)
        turn_us = int(np.asarray(time_us))
        packets = self._overdue(turn_us)
        for device in self._indexes[devices].tolist():
            packets += self._sent_by(device, turn_us, [*faults])
        return packets

    def _sent_by(self, device: int, turn_us: int, faults: list[DeviceFault]) -> list[dict[str, Any]]:
        device_id, times_us, struck_by = self.device_ids[device], [turn_us], 0
        sending = Sending(device, 0, turn_us, 0)
        for fault in faults:
            if fault.aims_at(device_id) and self._traps.fire(fault, "fleet", device_id, None, ""):
                injection = self._traps.injection_of(fault)
                # A fault counts time from its own start.
                struck_by, sending.resend_sec = injection.id, []
                sending.send_sec = (times_us[0] - injection.start_us) / SECOND_US
                fault.alter(sending)
                first_us, *again_us = (
                    injection.start_us + seconds_to_us(sec) for sec in (sending.send_sec, *sending.resend_sec)
                )
                times_us = [first_us, *times_us[1:], *again_us]
                if isinstance(fault, MeterTrouble):
                    self._trouble(device, injection.id, fault, turn_us)
        for garbage in sending.garbage:
            self._post(garbage)
        [packet] = super().packets(turn_us, [device])
        packet["device_time"] = format_time(sending.time_us)
        self._put_off += [(at_us, struck_by, packet) for at_us in times_us if at_us > turn_us]
        return [packet for at_us in times_us if at_us <= turn_us]

    def _trouble(self, device: int, injection_id: int, fault: MeterTrouble, turn_us: int) -> None:
        """What it did to the counters stays after it is healed, as on a real meter."""
        half_us, troubles = seconds_to_us(self.interval_sec / 2), self._troubles[device]
        from_us = troubles[injection_id].from_us if injection_id in troubles else turn_us - half_us
        troubles[injection_id] = MeterFault(fault.meter_kind, device, from_us, turn_us + half_us)
        self.set_faults(device, list(troubles.values()))

    def _overdue(self, turn_us: int) -> list[dict[str, Any]]:
        active = {each.id for each in self._board.state.injections}
        due: list[dict[str, Any]] = []
        put_off, self._put_off = self._put_off, []
        for at_us, injection_id, packet in put_off:
            if len(due) < _OVERDUE_PER_TURN and (at_us <= turn_us or injection_id not in active):
                due.append(packet)
            else:
                self._put_off.append((at_us, injection_id, packet))
        return due
