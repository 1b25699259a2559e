"""What `redrive` and `reprocess` share: queue stored readings again, and see them to their end."""

import sys
from collections.abc import Callable, Sequence

import click

from cinga.deployment import Deployment
from cinga.work import finishing
from pipeline.errors import WorkError
from pipeline.ports import Database, Row, Transaction

_CHUNK = 2_000  # far below the backlog limits, so that live readings still find room
_SHOWN_FAILURES = 10


def run_again(
    deployment: Deployment,
    db: Database,
    stream_ids: Sequence[int],
    queue: Callable[[Transaction, Sequence[int]], object],
) -> list[Row]:
    """Returns those that ended `permanent_failed`: stream id, stage, code and message."""
    failures = []
    progress = click.progressbar(length=len(stream_ids), file=sys.stderr, hidden=not sys.stderr.isatty())
    with finishing(deployment, db) as finish, progress:
        for start in range(0, len(stream_ids), _CHUNK):
            chunk = list(stream_ids[start : start + _CHUNK])
            with db.write() as tx:
                queue(tx, chunk)
            finish(chunk)
            with db.read() as tx:
                failures += tx.query_each(
                    "SELECT stream_id, failed_stage, error_code, error_message FROM failed WHERE stream_id = ?",
                    [(stream_id,) for stream_id in chunk],
                )
            progress.update(len(chunk))
    return failures


def report_failures(failures: list[Row]) -> None:
    for stream_id, stage, code, message in failures[:_SHOWN_FAILURES]:
        click.echo(f"stream {stream_id} failed at {stage}: {code}: {message}", err=True)
    if failures:
        raise WorkError(f"{len(failures):,} readings ended permanent_failed")
