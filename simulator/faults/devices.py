"""Faults of the devices. Each strikes the readings that are due while it lasts."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, cast

from pipeline.times import SECOND_US, format_time
from simulator.faults.base import Aimed, Duration, Times
from simulator.fleet.ids import device_id_of

if TYPE_CHECKING:
    from simulator.fleet.faults import MeterFaultKind

_HOUR_US = 3600 * SECOND_US
_DECADES_US = 50 * 8766 * _HOUR_US

_GARBAGE = {
    "not-json": b'{"device_id": "%s", "device_time": "%s", "measurements": {"VRMS_R": 2',
    "not-a-number": b'{"device_id": "%s", "device_time": "%s", "measurements": {"VRMS_R": NaN}}',
    "no-values": b'{"device_id": "%s", "device_time": "%s", "measurements": {}}',
    "binary": b"\xff\x00%s\xfe%s",
}


@dataclass
class Sending:
    """One reading that a device means to send."""

    device: int
    due_sec: float
    time_us: int  # on the device's clock
    send_sec: float
    resend_sec: list[float] = field(default_factory=list)
    valid: bool = True
    garbage: list[bytes] = field(default_factory=list)  # bodies that are sent ahead of it


class DeviceFault(Aimed):
    local = True

    def alter(self, sending: Sending) -> None:
        """A fault of the meter leaves the sending as it is."""


class Resend(DeviceFault):
    """A device sends a packet again, `delay_sec` later."""

    kind = "resend"
    delay_sec: Duration = 1

    def alter(self, sending: Sending) -> None:
        sending.resend_sec.append(sending.send_sec + self.delay_sec)


class Offline(DeviceFault):
    """A device goes offline, and then sends its backlog in one request."""

    kind = "offline"
    for_sec: Duration = 30

    def alter(self, sending: Sending) -> None:
        sending.send_sec = max(sending.send_sec, self.at_sec + self.for_sec)


class WrongClock(DeviceFault):
    """A device's clock was never set or is years ahead, which is refused, or is an hour behind, which is late."""

    kind = "wrong-clock"
    clock: Literal["unset", "ahead", "behind"] = "unset"

    def alter(self, sending: Sending) -> None:
        if sending.valid:
            sending.valid = self.clock == "behind"
            shifts_us = {"unset": -_DECADES_US, "ahead": _DECADES_US, "behind": -_HOUR_US - 1000}
            sending.time_us += shifts_us[self.clock]


class Garbage(DeviceFault):
    """A device sends something that is no packet, beside its readings."""

    kind = "garbage"
    content: Literal["not-json", "not-a-number", "no-values", "binary"] = "not-json"

    def alter(self, sending: Sending) -> None:
        device_id, device_time = device_id_of(sending.device), format_time(sending.time_us)
        sending.garbage.append(_GARBAGE[self.content] % (device_id.encode(), device_time.encode()))


class MeterTrouble(DeviceFault):
    """Lasts from the first reading that it strikes on a device to the last. The fleet's model acts it out."""

    @property
    def meter_kind(self) -> "MeterFaultKind":
        return cast("MeterFaultKind", self.kind.replace("-", "_"))


class LostPhase(MeterTrouble):
    """Phase T is dead."""

    kind = "lost-phase"


class Sag(MeterTrouble):
    """The voltage is 80 % of the usual."""

    kind = "sag"


class Swell(MeterTrouble):
    """The voltage is 115 % of the usual."""

    kind = "swell"


class Export(MeterTrouble):
    """The power flows to the grid."""

    kind = "export"


class _CounterTrouble(MeterTrouble):
    count: Times | None = 1


class Glitch(_CounterTrouble):
    """The energy counter reads 0, and then goes on where it was."""

    kind = "glitch"


class Reset(_CounterTrouble):
    """The energy counter starts again from 0."""

    kind = "reset"


class Wrap(_CounterTrouble):
    """The energy counter passes its modulus."""

    kind = "wrap"
