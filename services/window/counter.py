"""The judge of an energy counter: raw values go in, in device-time order, and spans of energy come out.

A value is judged only once the values after it can no longer change the verdict. So the judge's whole state is small,
can be stored, and depends on nothing but the values so far.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from pipeline.times import SECOND_US
from services.window.bounds import CELL_US, HOUR_US

GLITCH_LENGTH = 5
_LOOK_AHEAD = 2 * GLITCH_LENGTH + 1  # for a value that is contradicted: enough to see which side lasts


class Point(NamedTuple):
    """A raw value, with the settings of its reading. Points of the same time sort by value."""

    time_us: int
    raw: float
    scale: float  # Wh for each raw unit
    max_power_w: float
    modulus: float  # 0 for none


class Span(NamedTuple):
    start_us: int
    end_us: int
    energy_wh: float
    flags: Sequence[str]


@dataclass(slots=True)
class Counter:
    waiting: list[Point] = field(default_factory=list)  # not judged yet
    last: Point | None = None  # the newest that was believed
    booked_us: int = 0  # where the spans so far end
    high: float = 0.0  # the raw value that has to be passed; above `last` in a dip
    pace: float | None = None  # the last rise, in raw units per microsecond
    drop: Point | None = None  # becomes a reset when a later value rises from it
    glitched: bool = False  # since `booked_us`

    def to_json(self) -> str:
        return orjson.dumps(self, default=tuple).decode()

    @classmethod
    def from_json(cls, text: str) -> "Counter":
        counter = cls(**orjson.loads(text))
        counter.waiting = list(map(Point._make, counter.waiting))
        counter.last = counter.last and Point._make(counter.last)
        counter.drop = counter.drop and Point._make(counter.drop)
        return counter

    def feed(self, points: Iterable[Point], *, to_the_end: bool = False) -> list[Span]:
        """The spans that these points settle. `to_the_end` also judges the last few, as if no more would come."""
        spans: list[Span] = []
        waiting = [*self.waiting, *points]
        raws = [point.raw for point in waiting]
        position = 0
        for point in waiting if to_the_end else waiting[:-GLITCH_LENGTH]:
            last, after = self.last, position + 1
            if last is None:
                self.last, self.high, self.booked_us = point, point.raw, point.time_us
            elif last.raw <= point.raw <= min(raws[after : after + GLITCH_LENGTH], default=point.raw):
                self._believe(last, point, spans)
            else:
                ahead = waiting[after : after + _LOOK_AHEAD]
                if len(ahead) < _LOOK_AHEAD and not to_the_end:
                    break
                if _is_glitch(last.raw, self._unwrapped(last, point), [self._unwrapped(last, p) for p in ahead]):
                    self.glitched = True
                else:
                    self._believe(last, point, spans)
            position = after
        self.waiting = waiting[position:]
        if to_the_end and self.drop and self.last:
            self._book(self.last, 0.0, ("drop",), spans)
        return spans

    def _unwrapped(self, last: Point, point: Point) -> float:
        """The raw value, plus the modulus if a wrap explains how it came to be lower."""
        rise = point.raw + point.modulus - last.raw
        if not point.modulus or point.raw >= last.raw or rise <= 0 or _is_leap(rise, point, last.time_us):
            return point.raw
        likely = point.modulus / 2 if self.pace is None else 4 * self.pace * (point.time_us - last.time_us)
        is_dip = last.raw - point.raw < min(rise, point.modulus / 10)
        return point.raw + point.modulus if rise <= max(likely, point.modulus / 10) and not is_dip else point.raw

    def _believe(self, last: Point, point: Point, spans: list[Span]) -> None:
        self.last = point
        raw = point.raw if point.raw >= last.raw else self._unwrapped(last, point)
        if self.drop:
            if raw <= last.raw:
                self.drop = point if raw < last.raw else self.drop
                return
            self._book(self.drop, max(self.drop.raw, 0.0), ("reset",), spans)
            if last.time_us > self.booked_us:
                self._book(last, 0.0, (), spans)
            self.high, self.drop = last.raw, None
        if raw >= self.high:
            if point.time_us > last.time_us:
                self.pace = (raw - last.raw) / (point.time_us - last.time_us)
            self._book(point, raw - self.high, () if raw == point.raw else ("wrap",), spans)
            self.high = point.raw
        elif raw >= last.raw or 10 * (last.raw - raw) < abs(last.raw):
            self._book(point, 0.0, ("dip",), spans)
        else:
            self.drop = point

    def _book(self, point: Point, rise: float, flags: tuple[str, ...], spans: list[Span]) -> None:
        start_us, end_us = self.booked_us, point.time_us
        if _is_leap(rise, point, start_us):
            rise, flags = 0.0, (*flags, "leap")
        if self.glitched:
            self.glitched, flags = False, (*flags, "glitch")
        self.booked_us = end_us
        energy_wh = rise * point.scale
        if spans and spans[-1].flags == flags and spans[-1].start_us // CELL_US == end_us // CELL_US:
            start_us, _, earlier_wh, _ = spans.pop()
            energy_wh += earlier_wh
        spans.append(Span(start_us, end_us, energy_wh, flags))


def _is_leap(rise: float, point: Point, since_us: int) -> bool:
    # Devices' clocks count in seconds, so two readings of one instant may be up to a second apart.
    return not abs(rise * point.scale) * HOUR_US <= point.max_power_w * max(point.time_us - since_us, SECOND_US)


def _is_glitch(before: float, raw: float, ahead: Sequence[float]) -> bool:
    """Whether `raw` starts a short run that breaks the order of `before` and the value after the run."""
    rose = raw >= before
    contradicts = [before <= later and (later < raw or not rose) for later in ahead]
    if True not in contradicts[:GLITCH_LENGTH]:
        return False
    # The values that contradict it may be the glitch themselves: if they are the fewer, and do not last.
    if sum(contradicts) > contradicts.index(True) + 1:
        return True
    if rose:
        return ahead[-1] < raw
    return len(ahead) < _LOOK_AHEAD or True in contradicts[GLITCH_LENGTH:]
