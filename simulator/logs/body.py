"""The rows below a log's header, each with the layout that holds for it."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pipeline.errors import InputError
from simulator.logs.headers import scale_of
from simulator.logs.layout import HEAD_LINES, Layout, NotTheHeader, find_header, read_header
from simulator.logs.mapfile import LogMap
from simulator.logs.rows import Row, split_rows
from simulator.logs.source import numbered_lines, open_text, shown


class Body:
    def __init__(self, path: Path, log_map: LogMap) -> None:
        self._path, self._map = path, log_map
        with open_text(path, log_map.encoding) as file:
            head = list(islice(numbered_lines(file), HEAD_LINES))
        self.separator, self.first_layout = find_header(head, log_map, path.stem)

    def rows(self) -> Iterator[tuple[Row, Layout | None]]:
        """A row that is empty, a header again, or the units below a header, has no layout."""
        layout, below_header = self.first_layout, True
        with open_text(self._path, self._map.encoding) as file:
            rows = split_rows(islice(numbered_lines(file), layout.header.line - 1, None), self.separator)
            for row in islice(rows, 1, None):
                if not any(row.cells):
                    yield row, None
                elif header := self._as_header(row, layout):
                    layout, below_header = header, True
                    yield row, None
                elif below_header and _holds_units(row, layout):
                    _check_units(row, layout)
                    yield row, None
                else:
                    below_header = False
                    yield row, layout

    def whole_rows(self) -> Iterator[tuple[Row, Layout]]:
        """Those that have every cell that is read."""
        return ((row, layout) for row, layout in self.rows() if layout and len(row.cells) >= layout.reach)

    def _as_header(self, row: Row, layout: Layout) -> Layout | None:
        """Where logs were joined, the columns may come in another order from here on."""
        position = layout.time_positions[0]
        if position < len(row.cells) and row.cells[position][:1].isdigit():
            return None
        with suppress(NotTheHeader):
            return read_header(row, self._map)
        return None


def _holds_units(row: Row, layout: Layout) -> bool:
    return len(row.cells) >= layout.reach and not any(
        letter.isdigit() for position in layout.positions for letter in row.cells[position]
    )


def _check_units(row: Row, layout: Layout) -> None:
    for variable, position, column, required in layout.fields:
        unit = row.cells[position]
        if required and "scale" not in column.model_fields_set and (scale := scale_of(unit)) != 1:
            raise InputError(f"line {row.line}: {variable} is in {shown(unit)}; in a map, give it scale = {scale}")
