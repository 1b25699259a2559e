"""Settles how a log spells its numbers and times, before any of it is stored. It never guesses."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta, tzinfo
from typing import Generic, TypeVar

from pipeline.errors import InputError
from simulator.logs.body import Body
from simulator.logs.layout import Layout
from simulator.logs.mapfile import LogMap
from simulator.logs.moments import DateOrder, read_moment
from simulator.logs.numbers import canonical
from simulator.logs.rows import Row
from simulator.logs.source import BadRow, shown
from simulator.logs.wallclock import instants_us

Choice = TypeVar("Choice", bound=str)
Sighting = tuple[int, str]  # a line and a cell

SAMPLE_ROWS = 4_000  # an hour at a row a second, and a little more
_YEAR_FIRST = re.compile(r"\d{4}")  # or Unix time
_DATE_ALONE = re.compile(r"\w+[-/., ]+\w+[-/., ]+\d+")
_CLOCK = re.compile(r"\d\d?:\d\d")
_ORDERS: tuple[DateOrder, DateOrder] = ("day first", "month first")


@dataclass
class Question(Generic[Choice]):
    """Which of two spellings a file uses. A cell that only one of them can read is evidence for it."""

    choices: tuple[Choice, Choice]
    evidence: dict[Choice, int] = field(default_factory=dict)
    doubt: Sighting | None = None  # the first cell that the two read differently

    def see(self, line: int, cell: str, first: object, second: object) -> None:
        """`first` and `second` are what each spelling makes of the cell, or None."""
        if first == second:
            return
        if first is not None and second is not None:
            self.doubt = self.doubt or (line, cell)
        else:
            choice = self.choices[first is None]
            self.evidence[choice] = self.evidence.get(choice, 0) + 1

    def answer(self, advice: Callable[[str], str]) -> Choice:
        if self.doubt and len(self.evidence) != 1:
            line, cell = self.doubt
            raise InputError(f"line {line}: {shown(cell)} {advice(cell)}")
        return max(self.choices, key=lambda choice: self.evidence.get(choice, 0))


class Survey:
    def __init__(self, body: Body, log_map: LogMap) -> None:
        """Reads a sample, and on from there while a spelling is open."""
        self._map = log_map
        self._separator = body.separator
        self._marks = Question((".", ","))
        self._orders = Question(_ORDERS)
        self._widths = Counter[int]()
        for count, (row, layout) in enumerate(body.whole_rows()):
            # The sample is read on after the first evidence, to notice a file that mixes spellings.
            order_is_open = not log_map.time_format and (count < SAMPLE_ROWS or not self._orders.evidence)
            mark_is_open = not log_map.decimal and (count < SAMPLE_ROWS or not self._marks.evidence)
            if count >= SAMPLE_ROWS and not order_is_open and not mark_is_open:
                break
            self._widths[len(row.cells)] += 1
            if order_is_open:
                if count == 0:
                    _check_time_of_day(row, layout)
                self._see_time(row.line, layout.time_text(row))
            if mark_is_open:
                for each in layout.fields:
                    self._see_number(row.line, row.cells[each.position])

    def usual_width(self) -> int:
        return max(self._widths, key=lambda width: (self._widths[width], width), default=0)

    def decimal_mark(self) -> str:
        return self._map.decimal or self._marks.answer(
            lambda _: 'could have a decimal mark or a thousands separator; set decimal = "." or "," in the map'
        )

    def date_order(self) -> DateOrder:
        return self._orders.answer(_date_advice)

    def _see_time(self, line: int, text: str) -> None:
        if not _YEAR_FIRST.match(text):
            self._orders.see(line, text, *(_moment(text, order) for order in _ORDERS))

    def _see_number(self, line: int, cell: str) -> None:
        if ("," in cell or "." in cell) and cell not in self._map.missing:
            # Where commas part the cells, nobody writes a thousand as 1.000.
            by_comma = None if self._separator == "," and "," not in cell else canonical(cell, ",")
            self._marks.see(line, cell, canonical(cell, "."), by_comma)


def _moment(text: str, order: DateOrder) -> datetime | None:
    try:
        return read_moment(text, None, order)
    except BadRow:
        return None


def _date_advice(text: str) -> str:
    """Suggest formats in the text's own punctuation."""
    codes = ["%d", "%m", "%Y", "%I" if re.search("[AP]M", text, re.I) else "%H", "%M", "%S", "%f"]
    day_first = re.sub(r"\d+", lambda _: codes.pop(0) if codes else "", re.sub(r"(?<=:\d\d)( ?)[+-].*", r"\1%z", text))
    day_first = re.sub("[AP]M", "%p", day_first, flags=re.I)
    month_first = day_first.replace("%m", "%d").replace("%d", "%m", 1)
    return f'could be day or month first; set time_format = "{day_first}" or "{month_first}" in the map'


def check_start(line: int, moments: list[datetime], zone: tzinfo) -> None:
    """A log that starts in the repeated hour must show the clock going back, or else the map must say which it is."""
    previous = None
    for moment in moments:
        earlier_us, later_us = instants_us(moment, zone)
        if earlier_us == later_us:
            break
        if previous and (moment == previous or previous - moment >= timedelta(microseconds=later_us - earlier_us) / 2):
            return
        previous = moment
    if previous:
        raise InputError(
            f"line {line}: {moments[0]} came twice in {zone}, as summer time ended; "
            'set starts_in_repeated_hour = "first" or "second" in the map'
        )


def _check_time_of_day(row: Row, layout: Layout) -> None:
    """With the clock in a column of its own that is not read, every row of a day would fall on its midnight."""
    if _DATE_ALONE.fullmatch(time_text := layout.time_text(row)):
        for position, (header, cell) in enumerate(zip(layout.header.cells, row.cells, strict=False)):
            if position not in layout.positions and _CLOCK.match(cell):
                raise InputError(
                    f"line {row.line}: {shown(time_text)} has no time of day; in the map, add {shown(header)} to time, "
                    "or set time_format if the date is all"
                )
