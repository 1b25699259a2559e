"""Shares energy among ten-minute windows. Each source is a stream in time order."""

from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

import orjson

from pipeline.ports import Row
from services.window.bounds import HOUR_US, TEN_MINUTES_US, Bounds
from services.window.counter import Counter, Span
from services.window.summary import Power, Summary

MAX_SILENCE_US = HOUR_US  # power is not integrated across a longer one


class Share(NamedTuple):
    start_us: int  # of the window
    from_counter: bool
    energy_wh: float
    flags: Sequence[str] = ()


def _parts(start_us: int, end_us: int, asked: Bounds) -> Iterator[tuple[int, int, int]]:
    """The windows of `asked` that an interval overlaps, each with its part of the interval."""
    first_us = max(asked[0], start_us - (start_us - asked[0]) % TEN_MINUTES_US)
    for window_us in range(first_us, min(asked[1], max(end_us, start_us + 1)), TEN_MINUTES_US):
        yield window_us, max(start_us, window_us), min(end_us, window_us + TEN_MINUTES_US)


def _spans(checkpoints: Iterable[Row]) -> Iterator[Span]:
    state = None
    for _, _, state, spans in checkpoints:  # noqa: B007
        yield from map(Span._make, orjson.loads(spans))
    if state:
        yield from Counter.from_json(state).feed((), to_the_end=True)


def counter_shares(checkpoints: Iterable[Row], asked: Bounds) -> Iterator[Share]:
    """`checkpoints` run from the start of `asked` to the device's last. Only those that are needed are read."""
    for start_us, end_us, energy_wh, flags in _spans(checkpoints):
        for window_us, from_us, to_us in _parts(start_us, end_us, asked):
            part = (to_us - from_us) / (end_us - start_us) if end_us > start_us else 1
            yield Share(window_us, True, energy_wh * part, flags)
        if end_us >= asked[1]:
            return


def with_power_shares(summaries: Iterable[Summary], asked: Bounds) -> Iterator[Summary | Share]:
    """The summaries, and among them the integral of their power."""
    before: Power | None = None
    held: list[Summary | Share] = []  # until it is known whether the power from `before` goes on
    for summary in summaries:
        held.append(summary)
        if power := summary.power:
            if before and power.first_us - before.last_us <= MAX_SILENCE_US:
                held += _ramp(before, power, asked)
            if power.last_us > power.first_us:
                held.append(Share(summary.start_us, False, power.energy_wh))
            before = power
        if power or not before or summary.start_us - before.last_us > MAX_SILENCE_US:
            yield from sorted(held, key=itemgetter(0))
            held.clear()
    yield from held


def _ramp(before: Power, after: Power, asked: Bounds) -> Iterator[Share]:
    """Power runs in a straight line from one sample to the next."""
    slope = (after.first_w - before.last_w) / (after.first_us - before.last_us)
    for window_us, from_us, to_us in _parts(before.last_us, after.first_us, asked):
        mean_w = before.last_w + slope * (from_us + to_us - 2 * before.last_us) / 2
        yield Share(window_us, False, mean_w * (to_us - from_us) / HOUR_US)
