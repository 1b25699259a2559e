"""Reads a CSV or TSV log as packets."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, tzinfo
from itertools import islice
from pathlib import Path

import orjson

from pipeline.catalogue import REGISTERS
from pipeline.config.metering import normal_device_id
from pipeline.errors import InputError
from pipeline.times import format_time
from simulator.logs.layout import HEAD_LINES, Layout, NotTheHeader, find_header, read_header
from simulator.logs.mapfile import LogMap
from simulator.logs.moments import read_moment
from simulator.logs.numbers import NumberReader
from simulator.logs.rows import Row, split_rows
from simulator.logs.source import BadRow, Entry, numbered_lines, open_text, shown
from simulator.logs.survey import Survey, check_start, check_time_of_day
from simulator.logs.wallclock import WallClock

_SAMPLE_ROWS = 4_000  # an hour at a row a second, and a little more


class TableLog:
    def __init__(self, path: Path, log_map: LogMap, zone_of: Callable[[str], tzinfo]) -> None:
        self._path, self._map, self._zone_of = path, log_map, zone_of
        with open_text(path, log_map.encoding) as file:
            head = list(islice(numbered_lines(file), HEAD_LINES))
        self._separator, self._first_layout = find_header(head, log_map, path.stem)
        survey, self._usual_width = self._survey()
        self._mark, self._order = survey.decimal_mark(), survey.date_order()
        if not log_map.starts_in_repeated_hour:
            self._check_start()
        self._check_some_row_is_good()

    @property
    def ignored_columns(self) -> list[str]:
        """Those that no map chose to leave out."""
        cells, used = self._first_layout.header.cells, self._first_layout.positions
        return [] if self._map.columns else [cell for at, cell in enumerate(cells) if cell and at not in used]

    def entries(self) -> Iterator[Entry]:
        clocks: dict[str, WallClock] = {}
        readers: list[NumberReader] = []
        known = None
        for row, layout in self._rows():
            if layout is None:
                yield Entry(row.line, row.text)
                continue
            if layout is not known:
                known, fewest_cells = layout, max(max(layout.positions) + 1, min(layout.width, self._usual_width))
                columns = (field.column for field in layout.fields)
                readers = [NumberReader(self._mark, c.scale, self._map.missing + c.missing) for c in columns]
            try:
                if len(row.cells) < fewest_cells or any(row.cells[len(layout.header.cells) :]):
                    raise BadRow(f"the row has {len(row.cells)} cells, and the header {layout.width}")
                yield Entry(row.line, row.text, self._packet(row, layout, readers, clocks))
            except BadRow as problem:
                yield Entry(row.line, row.text, problem=str(problem))

    def _packet(
        self, row: Row, layout: Layout, readers: list[NumberReader], clocks: dict[str, WallClock]
    ) -> bytes | None:
        moment, device_id = self._moment(row, layout), self._device_id(row, layout)
        if device_id not in clocks:
            clocks[device_id] = WallClock(self._zone(device_id), self._map.starts_in_repeated_hour == "second")
        try:
            device_time = format_time(clocks[device_id].instant_us(moment))
        except OverflowError:
            raise BadRow(f"the time {moment} is out of range") from None
        measurements: dict[str, float] = {}
        for (variable, position, _, required), reader in zip(layout.fields, readers, strict=True):
            try:
                value = reader.read(row.cells[position])
            except BadRow as problem:
                if required:
                    raise BadRow(f"{variable}: {problem}") from None
                continue
            if value is not None:
                whole = variable in REGISTERS and value.is_integer() and abs(value) < 2**53
                measurements[variable] = int(value) if whole else value
        packet = {"device_id": device_id, "device_time": device_time, "measurements": measurements}
        return orjson.dumps(packet) if measurements else None

    def _moment(self, row: Row, layout: Layout) -> datetime:
        if not all(row.cells[position] for position in layout.time_positions):
            raise BadRow("the time is missing")
        return read_moment(_time_text(row, layout), self._map.time_format, self._order)

    def _device_id(self, row: Row, layout: Layout) -> str:
        written = self._map.device_id if layout.device_position is None else row.cells[layout.device_position]
        if not written:
            raise BadRow("the device id is missing")
        if not written.isascii() and any(unicodedata.category(letter) == "Cs" for letter in written):
            raise BadRow(f'the device id {shown(written)} is not UTF-8; set encoding, such as "cp1252", in the map')
        return normal_device_id(written)

    def _zone(self, device_id: str) -> tzinfo:
        return self._map.zone or self._zone_of(device_id)

    def _rows(self) -> Iterator[tuple[Row, Layout | None]]:
        """The rows below the header. One that is empty, or a header again, has no layout."""
        layout = self._first_layout
        with open_text(self._path, self._map.encoding) as file:
            for row in split_rows(islice(numbered_lines(file), layout.header.line - 1, None), self._separator):
                if row.line == self._first_layout.header.line:
                    continue
                header = self._as_header(row, layout)
                layout = header or layout
                yield row, None if header or not any(row.cells) else layout

    def _as_header(self, row: Row, layout: Layout) -> Layout | None:
        """Where logs were joined, the columns may come in another order from here on."""
        position = layout.time_positions[0]
        if position < len(row.cells) and row.cells[position][:1].isdigit():
            return None
        with suppress(NotTheHeader):
            return read_header(row, self._map)
        return None

    def _whole_rows(self) -> Iterator[tuple[Row, Layout]]:
        known, last = None, 0
        for row, layout in self._rows():
            if layout is not None:
                if layout is not known:
                    known, last = layout, max(layout.positions)
                if len(row.cells) > last:
                    yield row, layout

    def _survey(self) -> tuple[Survey, int]:
        """Read a sample, and on from there while a spelling is open. Also gives the usual number of cells in a row."""
        survey, widths = Survey(self._map, self._separator), Counter[int]()
        for count, (row, layout) in enumerate(self._whole_rows()):
            if count >= _SAMPLE_ROWS and survey.settled:
                break
            if count == 0 and not self._map.time_format:
                check_time_of_day(row, layout, _time_text(row, layout))
            widths[len(row.cells)] += 1
            numbers = [row.cells[field.position] for field in layout.fields]
            survey.see(row.line, _time_text(row, layout), numbers, thorough=count < _SAMPLE_ROWS)
        return survey, max(widths, key=lambda width: (widths[width], width), default=0)

    def _check_start(self) -> None:
        moments: dict[str, list[datetime]] = {}
        first_lines: dict[str, int] = {}
        for row, layout in islice(self._whole_rows(), _SAMPLE_ROWS):
            with suppress(BadRow):
                moment, device_id = self._moment(row, layout), self._device_id(row, layout)
                moments.setdefault(device_id, []).append(moment)
                first_lines.setdefault(device_id, row.line)
        for device_id, line in first_lines.items():
            with suppress(BadRow):
                check_start(line, moments[device_id], self._zone(device_id))

    def _check_some_row_is_good(self) -> None:
        """If none is, the fault is the map's, and the rows should not be kept as rejects."""
        first_bad = None
        for entry in self.entries():
            if entry.packet:
                return
            if entry.problem and not first_bad:
                first_bad = entry
        if first_bad:
            raise InputError(f"no row can be read; line {first_bad.line}: {first_bad.problem}")


def _time_text(row: Row, layout: Layout) -> str:
    return " ".join([row.cells[position] for position in layout.time_positions])
