"""Where windows start and end. All three sizes follow the device's local clock, so each is made of the smaller ones."""

from datetime import datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from pipeline.times import SECOND_US, to_datetime, to_us

TEN_MINUTES_US = 600 * SECOND_US
HOUR_US = 3600 * SECOND_US
CELL_US = TEN_MINUTES_US // 2  # no window of any time zone divides five minutes of UTC

Bounds = tuple[int, int]  # the start is included and the end is not


def utc_start_us(instant_us: int) -> int:
    """Of its ten minutes of UTC, which are the windows that are stored."""
    return instant_us - instant_us % TEN_MINUTES_US


def _offset_us(instant_us: int, zone: ZoneInfo) -> int:
    return (to_datetime(instant_us).astimezone(zone).utcoffset() or timedelta()) // timedelta(microseconds=1)


def _ten_minutes(instant_us: int, zone: ZoneInfo) -> Bounds:
    start_us = instant_us - (instant_us + _offset_us(instant_us, zone)) % TEN_MINUTES_US
    return start_us, start_us + TEN_MINUTES_US


def _hour(instant_us: int, zone: ZoneInfo) -> Bounds:
    instant_us = _ten_minutes(instant_us, zone)[0]
    offset = _offset_us(instant_us, zone)
    start_us = instant_us - (instant_us + offset) % HOUR_US
    end_us = start_us + HOUR_US
    # Where the clocks move by half an hour, that cuts an hour short.
    while _offset_us(start_us, zone) != offset:
        start_us += TEN_MINUTES_US
    while _offset_us(end_us - TEN_MINUTES_US, zone) != offset:
        end_us -= TEN_MINUTES_US
    return start_us, end_us


def _day(instant_us: int, zone: ZoneInfo) -> Bounds:
    date = to_datetime(instant_us).astimezone(zone).date()

    def midnight_us(days: int) -> int:
        return to_us(datetime.combine(date + timedelta(days), time(), zone))

    start_us, end_us = midnight_us(0), midnight_us(1)
    # Clocks that go back just after midnight show yesterday's date again.
    return (start_us, end_us) if instant_us < end_us else (end_us, midnight_us(2))


SIZES = {"10m": _ten_minutes, "1h": _hour, "1d": _day}


def window_at(size: str, instant_us: int, zone: ZoneInfo) -> Bounds:
    return _window_of_cell(size, instant_us // CELL_US, zone)


@lru_cache(maxsize=4096)
def _window_of_cell(size: str, cell: int, zone: ZoneInfo) -> Bounds:
    return SIZES[size](cell * CELL_US, zone)
