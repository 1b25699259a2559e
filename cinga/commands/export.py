"""`cinga export`"""

import csv
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime
from itertools import islice
from types import SimpleNamespace

import click
import orjson

from cinga.deployment import Deployment, reachable
from cinga.options import span_options, with_deployment
from cinga.tables import TABLES, ExportTable, Selection
from pipeline.config.metering import normal_device_id
from pipeline.config.versions import ConfigVersions
from pipeline.errors import InputError, WorkError
from pipeline.ports import Database, Transaction
from pipeline.times import to_us
from services.window.bounds import SIZES

# A spreadsheet runs a cell that starts with one of these signs. Set to another separator, it also starts a cell at a
# semicolon, tab or line end inside our text; a plain negative number there is harmless, and stays as it came.
_FORMULA_START = re.compile(
    r"""^(?=[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])|(?<=[;\t\r\n])(?=[ "]*(?:[=@]|[+-](?![\d.,]*(?:[;\t\r\n]|$))))"""
)
_CHUNK_LINES = 20
_LINE_WRITER = csv.writer(SimpleNamespace(write=str))  # `writerow` returns what `write` does: the line


@click.command("export")
@click.argument("name", metavar="TABLE", type=click.Choice(list(TABLES)))
@click.option("--format", "form", type=click.Choice(["jsonl", "csv"]), default="jsonl", help="[jsonl]")
@click.option("--device", metavar="ID", help="Only this device.")
@span_options
@click.option("--size", type=click.Choice(list(SIZES)), help="Only windows of this size.")
@with_deployment
def command(
    deployment: Deployment,
    name: str,
    form: str,
    device: str | None,
    start: datetime | None,
    end: datetime | None,
    size: str | None,
) -> None:
    """Write a table to standard output: readings, windows, alarms, runs, event-log or rejects.

    A time without an offset is in the device's time zone.
    """
    if size and name != "windows":
        raise InputError("--size applies to windows only")
    if device is not None and name == "rejects":
        raise InputError("--device does not apply to rejects, which may have no readable id")
    device_id = None if device is None else normal_device_id(device)
    with reachable():
        db = deployment.open_db()
    with closing(db):
        start_us, end_us = _instant_us("--from", start, db, device_id), _instant_us("--to", end, db, device_id)
        if start_us is not None and end_us is not None and start_us >= end_us:
            raise InputError("--from must be before --to, which is excluded")
        selection = Selection(device_id, start_us, end_us, size)
        with db.read() as tx:
            _write((_csv if form == "csv" else _json_lines)(tx, TABLES[name], selection))


def _instant_us(option: str, moment: datetime | None, db: Database, device_id: str | None) -> int | None:
    if moment is None:
        return None
    if moment.tzinfo:
        return to_us(moment)
    metering = ConfigVersions(db).newest()
    with db.read() as tx:
        devices = [device_id] if device_id else [each for (each,) in tx.query("SELECT device_id FROM window_devices")]
    instants_us = {to_us(moment, metering.for_device(each).zone) for each in devices or [""]}
    if len(instants_us) > 1:
        raise InputError(f"the devices are in several time zones: give {option} an offset such as Z, or pass --device")
    return instants_us.pop()


def _json_lines(tx: Transaction, table: ExportTable, selection: Selection) -> Iterator[bytes]:
    return (orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in table.rows(tx, selection))


def _csv(tx: Transaction, table: ExportTable, selection: Selection) -> Iterator[bytes]:
    names: set[str] = set()
    if table.has_variables:  # only a pass over the rows can tell which there are
        for row in table.rows(tx, selection):
            names.update(row)
    variables = sorted(names.difference(table.columns))
    yield _cells([*table.columns, *variables]) + b"\r\n"
    for row in table.rows(tx, selection):
        line = _cells(map(row.get, table.columns))
        yield b"%s,%s\r\n" % (line, _numbers(list(map(row.get, variables)))) if variables else line + b"\r\n"


def _cells(values: Iterable[object]) -> bytes:
    line: str = _LINE_WRITER.writerow(map(_cell, values))
    return line.removesuffix("\r\n").encode()


def _numbers(values: list[float | None]) -> bytes:
    """As `csv` would write them, in a tenth of the time."""
    text = orjson.dumps(values)
    if b"e" in text or b"0.0000" in text:  # JSON spells very small and very large numbers otherwise
        return ",".join(["" if value is None else repr(value) for value in values]).encode()
    return text[1:-1].replace(b"null", b"")


def _cell(value: object) -> object:
    if isinstance(value, str):
        return _FORMULA_START.sub("'", value)
    return str(value).lower() if isinstance(value, bool) else value


def _write(lines: Iterator[bytes]) -> None:
    try:
        while chunk := b"".join(islice(lines, _CHUNK_LINES)):
            sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again as it exits
        if not isinstance(error, BrokenPipeError):  # a reader such as `head` has had enough
            raise WorkError(f"cannot write the table: {error.strerror}") from None
