"""The tour's voice, and its eyes on the running pipeline."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import click
import orjson
from rich.console import Console
from rich.rule import Rule
from rich.text import Text

from cinga.journey.history import Journey, read_journey
from cinga.journey.snapshots import Snapshot
from cinga.journey.waits import Waits
from cinga.runtime.pipeline import ProcessPipeline
from cinga.waiting import poll
from pipeline.errors import WorkError
from pipeline.ledger.requeue import redrive
from pipeline.ports import BufferStore

T = TypeVar("T")

_PATIENCE_SEC = 60


@dataclass
class Guide:
    pipeline: ProcessPipeline
    buffers: BufferStore
    screen: Console
    unattended: bool

    def chapter(self, title: str) -> None:
        self.screen.print("", Rule(Text(title, "bold"), align="left", style="dim"), sep="\n")

    def say(self, text: str, style: str = "") -> None:
        self.screen.print(Text(text, style))

    def pause(self, before: str) -> None:
        if not self.unattended:
            self.screen.print(Text(f"Press a key to {before}, or q to quit.", "reverse"), end="")
            key = click.getchar()
            click.echo("\r\033[K", nl=False)
            if key in ("q", "Q"):
                raise click.exceptions.Exit

    def point_to(self, stream_id: int) -> None:
        self.say(f"In the console: {self.pipeline.running.console_url}/#journey?id={stream_id}", "dim")

    def wait_for(self, what: str, look: Callable[[], T | None]) -> T:
        if found := poll(look, _PATIENCE_SEC):
            return found
        raise WorkError(f"the tour waited {_PATIENCE_SEC} s in vain for {what}")

    def follow(self, stream_id: int, until: str, holds: Callable[[Journey], object]) -> Journey:
        def look() -> Journey | None:
            with self.pipeline.db.read() as tx:
                journey = read_journey(tx, self.buffers, stream_id, Waits.read(tx, self.pipeline.deployment))
            return journey if holds(journey) else None

        return self.wait_for(f"reading {stream_id} to {until}", look)

    def ending_of(self, stream_id: int, status: str) -> Journey:
        journey = self.follow(stream_id, "end", lambda each: each.status in ("completed", "permanent_failed"))
        expect(journey.status == status, f"reading {stream_id} to end {status}")
        return journey

    def buffers_of(self, stream_id: int, at_least: int) -> list[Snapshot]:
        journey = self.follow(stream_id, "move on", lambda each: each.runs and len(each.runs[-1].snapshots) >= at_least)
        return journey.runs[-1].snapshots

    def stored_value(self, stream_id: int, table: str, name: str) -> float | None:
        with self.pipeline.db.read() as tx:
            rows = tx.query(f"SELECT data FROM {table} WHERE stream_id = ?", stream_id)
        return orjson.loads(rows[0][0]).get(name) if rows else None

    def redrive(self, stream_id: int) -> None:
        with self.pipeline.db.write() as tx:
            redrive(tx, [stream_id])


def expect(holds: object, what: str) -> None:
    if not holds:
        raise WorkError(f"the tour expected {what}")
