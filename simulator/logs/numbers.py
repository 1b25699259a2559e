"""Numbers as logs spell them."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal

from simulator.logs.source import BadRow, shown

_MAX_CHARS = 64
_TYPOGRAPHY = str.maketrans("\u00a0\u202f\u2009\u2212\u2019", "   -'")
_GROUPING = re.compile(r"[ '.,]")
# Nothing, dashes, words for nothing, a spreadsheet's #DIV/0!, and the 1.#QNAN and -1.#IND of Microsoft's C library.
_NO_VALUE = re.compile(r"[-\u2013\u2014]*|n/?a|null|none|#.*|[+-]?(nan(\(\w+\))?|inf(inity)?|\d[.,]#\w+)", re.I)


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?P<group>[ '{group}])\d{{3}}(?:(?P=group)\d{{3}})*"
    return re.compile(
        rf"(?P<sign>[+-]?)(?=[{mark}]?\d)(?P<whole>{whole})?(?:[{mark}](?P<rest>\d*))?(?P<power>[eE][+-]?\d{{1,3}})?",
        re.ASCII,
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def canonical(cell: str, mark: str) -> str | None:
    """The number as Python spells it, if the cell is one with this decimal mark."""
    if len(cell) <= _MAX_CHARS and cell.isascii() and cell.replace(mark, "", 1).isdigit():  # nearly every cell
        return cell.replace(mark, ".") if mark in cell else cell + "."
    if not cell.isascii():
        cell = cell.translate(_TYPOGRAPHY)
    if cell.endswith("-"):  # as billing systems write a negative
        cell = "-" + cell[:-1]
    match = _PATTERNS[mark].fullmatch(cell) if len(cell) <= _MAX_CHARS else None
    if match is None:
        return None
    sign, whole, group, rest, power = match.groups("")
    return f"{sign}{_GROUPING.sub('', whole) if group else whole}.{rest}{power}"


class NumberReader:
    """Reads one column."""

    def __init__(self, mark: str, scale: float, markers: Iterable[str]) -> None:
        self._mark = mark
        self._scale = None if scale == 1 else Decimal(str(scale))  # in floats, 1.001 kWh would be 1000.9999999999999 Wh
        self._markers = {marker.strip().casefold() for marker in markers}
        # A marker is the same number after a spreadsheet has saved it with other zeros or another decimal mark.
        numbers = (canonical(marker, mark if "," in marker else ".") for marker in self._markers)
        self._marker_values = {float(number) for number in numbers if number}

    def read(self, cell: str) -> float | None:
        """None means that the instrument had no value."""
        if self._markers and cell.casefold() in self._markers:
            return None
        number = canonical(cell, self._mark)
        if number is None:
            if _NO_VALUE.fullmatch(cell):
                return None
            raise BadRow(f"{shown(cell)} is not a number; if it means no value, add it to `missing` in the map")
        value = float(number)
        if value in self._marker_values:
            return None
        if self._scale is not None:
            value = float(Decimal(number) * self._scale)
        if not math.isfinite(value):
            raise BadRow(f"{shown(cell)} is too large")
        return value
