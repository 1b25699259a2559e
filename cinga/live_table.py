"""What `cinga run` shows while it runs: a live table on a terminal, and plain lines anywhere else."""

import sys
import threading
import time
from collections.abc import Iterator

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from cinga.counts import counts_line
from cinga.monitor import Monitor, Snapshot
from pipeline.errors import Outage

_HEALTH_STYLES = {"up": "green", "waiting": "yellow", "down": "red"}


def show_progress(monitor: Monitor, stop: threading.Event, duration_sec: float | None) -> None:
    """Returns when the duration is over or `stop` is set."""
    if sys.stderr.isatty():
        with Live(console=Console(stderr=True), auto_refresh=False, transient=True) as live:
            for sample in _samples(monitor, stop, duration_sec, 1):
                live.update(Text(sample) if isinstance(sample, str) else _table(sample), refresh=True)
    else:
        for sample in _samples(monitor, stop, duration_sec, 2):
            print(sample if isinstance(sample, str) else _line(sample), file=sys.stderr, flush=True)


def _samples(
    monitor: Monitor, stop: threading.Event, duration_sec: float | None, every_sec: float
) -> Iterator[Snapshot | str]:
    deadline = time.monotonic() + (float("inf") if duration_sec is None else duration_sec)
    while not stop.is_set() and time.monotonic() < deadline:
        try:
            yield monitor.sample()
        except Outage as outage:
            yield f"Waiting for {outage}"
        stop.wait(max(min(every_sec, deadline - time.monotonic()), 0))


def _table(snapshot: Snapshot) -> RenderableType:
    table = Table("Service", "Health", box=box.SIMPLE_HEAD)
    for heading in ("Readings/s", "Backlog", "Latency", "Failures"):
        table.add_column(heading, justify="right")
    for view in snapshot.services.values():
        table.add_row(
            view.name,
            Text(view.health, _HEALTH_STYLES[view.health]),
            f"{view.rate_per_sec:,.1f}",
            "?" if view.backlog is None else f"{view.backlog:,}",
            "" if view.latency_ms is None else f"{view.latency_ms:,.1f} ms",
            f"{view.totals['failed']:,}",
        )
    return Group(table, Text(counts_line(snapshot.tally)), *(Text(note, "yellow") for note in _troubles(snapshot)))


def _line(snapshot: Snapshot) -> str:
    stages = " ".join(
        f"{view.name} {view.rate_per_sec:.0f}/{'?' if view.backlog is None else view.backlog}/{view.totals['failed']}"
        for view in snapshot.services.values()
    )
    return " | ".join([counts_line(snapshot.tally), f"rate/backlog/failures: {stages}", *_troubles(snapshot)])


def _troubles(snapshot: Snapshot) -> list[str]:
    return [
        f"{view.name} waits for {view.waits_for}" if view.workers else f"{view.name} is down"
        for view in snapshot.services.values()
        if view.health != "up"
    ]
