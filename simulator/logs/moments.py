"""Dates and times as logs spell them."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from typing import Literal

from pipeline.times import to_datetime
from simulator.logs.mapfile import SPREADSHEET_DAYS
from simulator.logs.source import BadRow, shown

DateOrder = Literal["day first", "month first"]

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: month for month, name in enumerate(_MONTH_NAMES.split(), start=1) for size in (3, 4, 9)}
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_UNIX_UNITS_US = {10: Decimal(10**6), 13: Decimal(10**3), 16: Decimal(1), 19: Decimal("0.001")}  # by count of digits
_UNIX = re.compile(r"(\d{9,19})(?:[.,](\d{1,9}))?", re.ASCII)
_COMPACT = re.compile(r"(20\d\d)(\d\d)(\d\d)[T _]?(\d\d)(\d\d)(\d\d)(Z?)", re.ASCII)
_WRITTEN = re.compile(
    r"(\d{1,4}|[a-z]{3,9})[-/., ]{1,2}(\d{1,2}|[a-z]{3,9})[-/., ]{1,2}(\d{1,4})"
    r"(?:(?:[T_]|[,.]? {1,9})(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?"
    r"(?: ?([AP])\.?M\.?)?(?: ?(Z|UTC|GMT|[+-]\d\d(?::?[0-5]\d)?))?)?",
    re.ASCII | re.IGNORECASE,
)


def read_moment(text: str, time_format: str | None, order: DateOrder) -> datetime:
    """The result has a time zone only where the text has one."""
    try:
        if time_format == SPREADSHEET_DAYS:
            return _read_days(text)
        if time_format:
            moment = datetime.strptime(text, time_format)
            in_utc = "%Z" in time_format and not moment.tzinfo and ("UTC" in text or "GMT" in text)
            return moment.replace(tzinfo=UTC) if in_utc else moment  # strptime reads the name and drops it
        return _read_usual(text, order)
    except (ValueError, KeyError, OverflowError):
        raise BadRow(f"{shown(text)} is not a time {_advice(text, time_format)}") from None


def _advice(text: str, time_format: str | None) -> str:
    if time_format:
        return f"in the map's time_format {time_format!r}"
    if re.fullmatch(r"\d{5}([.,]\d+)?( .+)?", text):
        return f'in a usual spelling; if it counts days, set time_format = "{SPREADSHEET_DAYS}" in the map'
    return "in a usual spelling; set time_format in the map if it is one"


def _read_days(text: str) -> datetime:
    """A second column may hold the time of day, as a clock's or as a fraction of a day."""
    days, _, clock = text.partition(" ")
    if ":" in clock:
        return _read_usual(f"{_read_days(days).date()} {clock}", "day first")
    total = sum(float(part.replace(",", ".")) for part in (days, clock or "0"))
    return _SPREADSHEET_EPOCH + timedelta(seconds=round(total * 86_400))


def _read_usual(text: str, order: DateOrder) -> datetime:
    if match := _WRITTEN.fullmatch(text.replace("\u202f", " ")):
        first, second, third, hours, minutes, seconds, fraction, half, offset = match.groups("")
        hour = int(hours or 0)
        if half:
            if hour > 12:
                raise ValueError(text)
            hour = hour % 12 + (12 if half in "pP" else 0)
        clock = hour, int(minutes or 0), int(seconds or 0), int(fraction.ljust(6, "0")[:6])
        return datetime(*_read_date(first, second, third, order), *clock, tzinfo=_read_offset(offset))
    if match := _COMPACT.fullmatch(text):
        return datetime.fromisoformat("{}-{}-{}T{}:{}:{}{}".format(*match.groups()))
    if match := _UNIX.fullmatch(text):
        whole, fraction = match.groups("")
        return to_datetime(round(Decimal(f"{whole}.{fraction}") * _UNIX_UNITS_US[max(len(whole), 10)]))
    raise ValueError(text)


def _read_date(first: str, second: str, third: str, order: DateOrder) -> tuple[int, int, int]:
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif len(third) != 4:
        raise ValueError("any of three short numbers could be the year")
    elif first.isalpha() or (order == "month first" and second.isdigit()):
        month, day, year = first, second, third
    else:
        day, month, year = first, second, third
    return int(year), int(month) if month.isdigit() else _MONTHS[month.lower()], int(day)


def _read_offset(text: str) -> tzinfo | None:
    if not text:
        return None
    if text.isalpha():
        return UTC
    digits = text[1:].replace(":", "")
    offset = timedelta(hours=int(digits[:2]), minutes=int(digits[2:] or 0))
    return timezone(-offset if text[0] == "-" else offset)
