"""Instants are whole microseconds since 1970 inside the code and the database, and ISO 8601 in UTC outside."""

import time
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

SECOND_US = 1_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def seconds_to_us(seconds: float) -> int:
    return round(seconds * SECOND_US)


def to_us(moment: datetime, zone: tzinfo = UTC) -> int:
    """A time without an offset is in `zone`."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=zone)) - _EPOCH) // _MICROSECOND


def to_datetime(instant_us: int) -> datetime:
    return _EPOCH + timedelta(microseconds=instant_us)


def parse_time(text: str) -> int:
    """Read ISO 8601. Raises ValueError."""
    return to_us(datetime.fromisoformat(text))


@lru_cache(maxsize=256)
def format_time(instant_us: int) -> str:
    """ISO 8601 with `Z`, and only as many decimals as the instant has: none, three or six."""
    precision = "microseconds" if instant_us % 1000 else "milliseconds" if instant_us % SECOND_US else "seconds"
    return to_datetime(instant_us).isoformat(timespec=precision)[:-6] + "Z"


def format_stamp(instant_us: int) -> str:
    """A service's own time, which events and buffers give to the millisecond."""
    return format_time(instant_us // 1000 * 1000)


class SystemClock:
    def now_us(self) -> int:
        return time.time_ns() // 1000
