"""Finds a log's header, and in it the columns that the map names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple

from pipeline.catalogue import VARIABLES
from pipeline.errors import InputError
from simulator.logs.headers import guess_variable, header_key, starter_map, time_headers
from simulator.logs.mapfile import COMPUTED, Column, LogMap
from simulator.logs.rows import Row, split_rows
from simulator.logs.source import shown

HEAD_LINES = 200  # the header is among them
_SEPARATORS = ",;\t|"
_UNLISTED_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]{0,63}")
_NOT_MEASURED = COMPUTED | {"STREAM_ID", "TRACE_ID"}  # as in an export of readings


class NotTheHeader(Exception):
    """A row lacks a column that is needed."""

    def __init__(self, message: str, wanted: str = "") -> None:
        super().__init__(message)
        self.wanted = wanted


class MapNeeded(InputError):
    def __init__(self, message: str, starter: str) -> None:
        super().__init__(message)
        self.starter = starter


class Field(NamedTuple):
    variable: str
    position: int
    column: Column
    required: bool = True  # else it may turn out to hold notes, and a cell that is no number is passed over


@dataclass(frozen=True)
class Layout:
    header: Row
    device_position: int | None
    time_positions: list[int]
    fields: list[Field]

    @property
    def positions(self) -> set[int]:
        device = [] if self.device_position is None else [self.device_position]
        return {*device, *self.time_positions, *(field.position for field in self.fields)}

    @cached_property
    def reach(self) -> int:
        """How many cells a row needs, to have all that are read."""
        return max(self.positions) + 1

    @property
    def width(self) -> int:
        return max(position for position, cell in enumerate(self.header.cells) if cell) + 1

    def time_text(self, row: Row) -> str:
        return " ".join([row.cells[position] for position in self.time_positions])


def read_header(header: Row, log_map: LogMap) -> Layout:
    keys = [header_key(cell) for cell in header.cells]

    def find(column: str | int, setting: str) -> int:
        if isinstance(column, int):
            if column > len(keys):
                raise NotTheHeader(f"there is no column {column} for {setting}, only {len(keys)}")
            return column - 1
        found = [position for position, key in enumerate(keys) if key == header_key(column)]
        if len(found) > 1:  # letter case may tell them apart, as in "S" and "s"
            found = [position for position in found if header.cells[position] == column] or found
        if len(found) > 1:
            raise NotTheHeader(
                f"{len(found)} columns are headed {shown(column)}; in the map, give {setting} a position such as "
                f"{found[0] + 1}"
            )
        if not found:
            raise NotTheHeader(f"no column is headed {shown(column)} for {setting}", column)
        return found[0]

    time_positions = [find(column, "time") for column in log_map.time or time_headers(header.cells)]
    if not time_positions:
        raise NotTheHeader("no column is headed 'device_time', and no map gives time")
    if not (log_map.device_id or log_map.device_column or "device_id" in keys):
        raise NotTheHeader("no column is headed 'device_id', and no map gives device_id or device_column")
    device_position = None if log_map.device_id else find(log_map.device_column or "device_id", "device_column")
    fields = [Field(name, find(column.column, name), column) for name, column in log_map.columns.items()]
    if not fields:
        taken = {device_position, *time_positions}
        for position, (cell, key) in enumerate(zip(header.cells, keys, strict=True)):
            listed = key.upper() in VARIABLES
            if position not in taken and (listed or _is_unlisted_variable(cell)):
                fields.append(Field(key.upper(), find(key, key.upper()), Column(column=cell), required=listed))
        _check_nothing_is_missed(header.cells, fields)
    return Layout(header, device_position, time_positions, fields)


def _is_unlisted_variable(cell: str) -> bool:
    return bool(_UNLISTED_VARIABLE.fullmatch(cell)) and cell not in _NOT_MEASURED and not guess_variable(cell)


def _check_nothing_is_missed(cells: Sequence[str], fields: Sequence[Field]) -> None:
    """`Irms_A` is phase A to a meter and the average here, so a person has to say what it is."""
    names = [field.variable for field in fields]
    for cell in cells:
        guess = guess_variable(cell)
        if guess and guess not in names:
            raise NotTheHeader(f"{shown(cell)} is not a measured variable's name, though it may mean {guess}")
    if not names:
        raise NotTheHeader("no column is headed by a variable's name")
    if len(set(names)) < len(names):
        raise NotTheHeader(f"two columns are headed {max(names, key=names.count)}")


def find_header(head: Sequence[tuple[int, str]], log_map: LogMap, name: str) -> tuple[str, Layout]:
    """The separator and the layout. Whatever stands above the header is a title."""
    declared = re.fullmatch(r'"?sep=(.)"?\s*', head[0][1], re.IGNORECASE)
    separators = log_map.separator or (declared[1] if declared else _SEPARATORS)
    candidates = [
        (separator, row)
        for separator in separators
        for row in split_rows(iter(head), separator)
        if len(row.cells) > 1 and _likeness(row) > (False, 0)
    ]
    if not candidates:
        raise InputError(f"no header in the first {HEAD_LINES} lines; if the separator is unusual, set it in the map")
    problems = []
    for separator, row in sorted(candidates, key=lambda candidate: candidate[1].line):
        try:
            return separator, read_header(row, log_map)
        except NotTheHeader as problem:
            problems.append((row, separator, problem))
    row, separator, mistake = max(problems, key=lambda found: _likeness(found[0]))
    if log_map.columns:
        close = get_close_matches(mistake.wanted, row.cells, n=1) if mistake.wanted else []
        raise InputError(f"line {row.line}: {mistake}" + (f"; did you mean {shown(close[0])}?" if close else ""))
    below = next(split_rows(iter(head[row.line :]), separator), row)
    raise MapNeeded(f"line {row.line}: {mistake}", starter_map(row.cells, below.cells, name))


def _likeness(row: Row) -> tuple[bool, int]:
    """How much a row looks like a header: whether it names a time, and how many different words it has."""
    words = {cell for cell in row.cells if cell[:1].isalpha() and "\0" not in cell}
    return len(words) > 1 and bool(time_headers(row.cells)), len(words)
