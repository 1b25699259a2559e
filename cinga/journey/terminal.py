"""A journey as the terminal shows it. What a device sent goes in `Text`, where it cannot become markup."""

from collections.abc import Iterator
from typing import Any

import orjson
from rich.columns import Columns
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from cinga.journey.history import Journey, RunHistory
from cinga.journey.snapshots import Field, Snapshot
from pipeline.times import SECOND_US

_OWNER_STYLES = {
    "ingest": "blue",
    "stream": "cyan",
    "calibration": "magenta",
    "raw_writer": "dark_khaki",
    "synthesis": "hot_pink3",
    "window": "sky_blue3",
    "rule": "light_salmon3",
    "observer": "grey58",
}
_PIPE_COLUMNS = 120
_INDENT = (0, 0, 0, 2)
_KIND_STYLES = {"failed": "red", "escalated": "bold red", "retry": "yellow", "replaced": "yellow"}
_STATUS_STYLES = {"completed": "green", "permanent_failed": "red"}


def screen() -> Console:
    console = Console()
    if not console.is_terminal:
        console.width = _PIPE_COLUMNS
    return console


def journey_view(journey: Journey) -> Iterator[RenderableType]:
    title = f"Reading {journey.stream_id} of {journey.device_id} at {journey.device_time}: "
    yield Text.assemble((title, "bold"), _status(journey.status))
    if journey.waits_for:
        yield Text(printable(journey.waits_for), "yellow")
    for number, run in enumerate(journey.runs, start=1):
        yield Text.assemble(f"\nRun {number}, {run.trace_id}: ", _status(run.status))
        yield timeline_view(run)
    if journey.runs and journey.runs[-1].snapshots:
        yield Text("\nWhat each stage changed in the buffer")
        for snapshot in journey.runs[-1].snapshots:
            yield Text(snapshot.service, f"bold {_OWNER_STYLES[snapshot.service]}")
            yield change_view(snapshot)


def timeline_view(run: RunHistory) -> RenderableType:
    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right", no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for moment in run.moments:
        took = "" if moment.process_ms is None else f"{moment.process_ms:g} ms"
        table.add_row(
            Text(f"+{max(moment.at_us - run.admitted_us, 0) / SECOND_US:.3f} s", "dim"),
            Text(moment.event, _OWNER_STYLES[moment.service]),
            Text(printable(moment.text) or took, _KIND_STYLES.get(moment.kind, "dim")),
        )
    return Padding(table, _INDENT, expand=False)


def change_view(snapshot: Snapshot) -> RenderableType:
    table = Table.grid(padding=(0, 2), expand=True)
    table.add_column(min_width=20, no_wrap=True)
    table.add_column(ratio=1, overflow="fold")
    for block in snapshot.blocks:
        if changes := [_change(field) for field in block.fields if field.changed]:
            table.add_row(Text(block.path or "(root)", _OWNER_STYLES[block.owner]), Columns(changes, padding=(0, 3)))
    return Padding(table, _INDENT, expand=False)


def printable(text: str) -> str:
    """An error's message may quote a device, and must not steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _status(status: str) -> Text:
    return Text(status, _STATUS_STYLES.get(status, "yellow"))


def _change(field: Field) -> Text:
    name, value = printable(field.name), f"{_written(field.value)} {field.unit}".rstrip()
    if field.before is None:
        return Text.assemble((name, "dim"), f" {value}")
    return Text.assemble((name, "dim"), f" {_written(field.before)} -> ", (value, "bold"))


def _written(value: Any) -> str:
    return printable(value if isinstance(value, str) else orjson.dumps(value).decode())
