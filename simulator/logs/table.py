"""Reads a CSV or TSV log as packets."""

import re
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
from simulator.logs.body import Body
from simulator.logs.layout import Layout
from simulator.logs.mapfile import LogMap
from simulator.logs.moments import read_moment
from simulator.logs.numbers import NumberReader
from simulator.logs.rows import Row
from simulator.logs.source import BadRow, Entry, shown
from simulator.logs.survey import SAMPLE_ROWS, Survey, check_start
from simulator.logs.wallclock import WallClock

_UNDECODED = re.compile(r"[\ud800-\udfff]")
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d\d")  # as a spreadsheet saves a long number


class TableLog:
    def __init__(self, path: Path, log_map: LogMap, zone_of: Callable[[str], tzinfo]) -> None:
        self._body, self._map, self._zone_of = Body(path, log_map), log_map, zone_of
        survey = Survey(self._body, log_map)
        self._mark, self._order, self._usual_width = survey.decimal_mark(), survey.date_order(), survey.usual_width()
        if not log_map.starts_in_repeated_hour:
            self._check_start()
        self._check_some_row_is_good()

    @property
    def ignored_columns(self) -> list[str]:
        """Those that no map chose to leave out."""
        cells, used = self._body.first_layout.header.cells, self._body.first_layout.positions
        return [] if self._map.columns else [cell for at, cell in enumerate(cells) if cell and at not in used]

    def entries(self) -> Iterator[Entry]:
        clocks: dict[str, WallClock] = {}
        readers: list[NumberReader] = []
        known = None
        for row, layout in self._body.rows():
            if layout is None:
                yield Entry(row.line, row.text)
                continue
            if layout is not known:
                known, fewest_cells = layout, max(layout.reach, min(layout.width, self._usual_width))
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
        return read_moment(layout.time_text(row), self._map.time_format, self._order)

    def _device_id(self, row: Row, layout: Layout) -> str:
        written = self._map.device_id if layout.device_position is None else row.cells[layout.device_position]
        if not written:
            raise BadRow("the device id is missing")
        if _UNDECODED.search(written):
            raise BadRow(f'the device id {shown(written)} is not UTF-8; set encoding, such as "cp1252", in the map')
        if _ROUNDED.fullmatch(written):
            raise BadRow(f"the device id {shown(written)} was rounded by a spreadsheet; save that column as text")
        return normal_device_id(written)

    def _zone(self, device_id: str) -> tzinfo:
        return self._map.zone or self._zone_of(device_id)

    def _check_start(self) -> None:
        moments: dict[str, list[datetime]] = {}
        first_lines: dict[str, int] = {}
        for row, layout in islice(self._body.whole_rows(), SAMPLE_ROWS):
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
