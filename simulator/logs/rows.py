"""Cuts a log's lines into cells."""

import csv
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from simulator.logs.source import MAX_LINE_CHARS

_MAX_LINES_PER_ROW = 20
_PADDING = " \t\r\n\0\u00a0\ufeff"  # a byte-order mark stands in mid-file where logs were joined


class Row(NamedTuple):
    line: int
    text: str
    cells: list[str]  # without padding; a line that cannot be cut is one cell


def split_rows(lines: Iterator[tuple[int, str]], separator: str) -> Iterator[Row]:
    """A quoted cell may span lines, but a quote that never closes spoils only its own line."""
    ahead: list[tuple[int, str]] = []
    while numbered := (ahead.pop(0) if ahead else next(lines, None)):
        number, text = numbered
        if len(text) > MAX_LINE_CHARS:
            cells = [text]
        elif '"' not in text and separator != " ":
            cells = text.split(separator)
        else:
            cells = _split([text.rstrip("\n") + "\n"], separator, strict=False)[0] or [text]
            if cells[-1].endswith("\n"):
                ahead += islice(lines, _MAX_LINES_PER_ROW - len(ahead))
                cells, used = _split([text, *(line for _, line in ahead)], separator, strict=True)
                cells = cells or [text]
                text += "".join(line for _, line in ahead[: used - 1])
                del ahead[: used - 1]
        yield Row(number, text.rstrip("\n"), [cell.strip(_PADDING) for cell in cells])


def _split(lines: list[str], separator: str, *, strict: bool) -> tuple[list[str], int]:
    """The first row's cells, or none if it is malformed, and the number of lines that it took."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return [], 1
