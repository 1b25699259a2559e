"""Turns local times into instants. When summer time ends an hour comes twice, and the order of the rows tells which."""

from datetime import datetime, tzinfo

from pipeline.times import to_us
from simulator.logs.source import BadRow


def instants_us(moment: datetime, zone: tzinfo) -> tuple[int, int]:
    """The earlier and the later instant that a clock's time can mean. They differ only in a repeated hour."""
    if moment.tzinfo:
        return (to_us(moment),) * 2
    earlier_us, later_us = to_us(moment.replace(tzinfo=zone)), to_us(moment.replace(tzinfo=zone, fold=1))
    if earlier_us > later_us:
        raise BadRow(
            f"{moment} does not exist in {zone}; "
            'if the meter ignores summer time, set a fixed timezone such as "+01:00" in the map'
        )
    return earlier_us, later_us


class WallClock:
    """Follows one device through a log, which may run forward or newest first."""

    def __init__(self, zone: tzinfo, starts_in_second_pass: bool) -> None:
        self._zone = zone
        self._starts_in_second_pass = starts_in_second_pass
        self._first_us = self._last_us = 0
        self._step_us: int | None = None
        self._started = False

    def instant_us(self, moment: datetime) -> int:
        earlier_us, later_us = instants_us(moment, self._zone)
        if not self._started:
            self._started = True
            self._first_us = self._last_us = later_us if self._starts_in_second_pass else earlier_us
            return self._first_us
        instant_us = earlier_us if earlier_us == later_us else self._choose(earlier_us, later_us)
        self._step_us = abs(instant_us - self._last_us) or self._step_us
        self._last_us = instant_us
        return instant_us

    def _choose(self, earlier_us: int, later_us: int) -> int:
        newest_first = self._last_us < self._first_us or self._last_us > later_us
        near_us, far_us = (later_us, earlier_us) if newest_first else (earlier_us, later_us)
        if near_us == self._last_us:
            # The same time twice is the repeated hour in an hourly log, and a doubled row in a finer one.
            finer = self._step_us is not None and self._step_us < later_us - earlier_us
            return near_us if finer else far_us
        passed = near_us > self._last_us if newest_first else near_us < self._last_us
        return far_us if passed else near_us
