"""`cinga replay`"""

import gc
import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import click

from cinga.data_folder import locked
from cinga.deployment import Deployment, reachable
from cinga.options import check_record, record_option, token_option, with_deployment
from cinga.settings import amend_settings, amended
from cinga.work import is_served, wait_for
from pipeline.config.metering import Metering
from pipeline.config.versions import ConfigVersions
from pipeline.errors import InputError, WorkError
from services.ingest.parsing import ZoneOf
from simulator.clocks import SkippingClock
from simulator.destinations import Destination, InProcess, OverHttp
from simulator.fleet.client import IngestClient
from simulator.local import LocalPipeline
from simulator.logs.layout import MapNeeded
from simulator.logs.mapfile import LogMap, load_map
from simulator.logs.reader import open_source
from simulator.logs.source import Source
from simulator.recording import FileRecording
from simulator.replay import Account, replay

_SHOWN_REJECTS = 20
_SHOWN_COLUMNS = 12


@click.command("replay")
@click.argument("file", type=Path)
@click.option("--map", "map_file", type=Path, metavar="FILE", help="A TOML file that says what a log's columns mean.")
@click.option("--json", "as_json", is_flag=True, help="Write the summary as JSON.")
@click.option("--url", help="Ingest's address, where the services were started one by one.")
@token_option("The bearer token for --url.")
@record_option
@with_deployment
def command(
    deployment: Deployment,
    file: Path,
    map_file: Path | None,
    as_json: bool,
    url: str | None,
    token: str | None,
    record: Path | None,
) -> None:
    """Send a file of packets (JSON Lines) or a meter's log (CSV, TSV) through the pipeline.

    A running pipeline does the work, or else this command does. It is safe to interrupt this and to repeat it. For a
    log with unknown headers, it prints a map to start from.
    """
    log_map = load_map(map_file)
    zone_of = _zones(deployment, log_map)
    source = _open(file, log_map, zone_of)
    check_record(record, deployment, file, map_file)
    gc.set_threshold(100_000)  # a batch makes many objects and no cycles
    account = Account()
    with _destination(deployment, url, token, record) as destination:
        try:
            _send(file, source, destination, zone_of, account)
        except KeyboardInterrupt:
            raise WorkError(f"interrupted after {account.rows:,} rows; the same command finishes the rest") from None
    click.echo(json.dumps(account.counts()) if as_json else _summary(account))
    if account.failed_streams:
        raise WorkError(f"{len(account.failed_streams):,} readings are permanent_failed: see `cinga export event-log`")
    if account.rejected and not account.accepted + account.duplicate:
        raise WorkError("every row was rejected")


def _zones(deployment: Deployment, log_map: LogMap) -> ZoneOf:
    """Found without creating anything, as the file may yet be refused."""
    stored = Metering()
    with reachable(), suppress(InputError), closing(deployment.open_db()) as db:
        stored = ConfigVersions(db).newest()
    metering = amended(deployment, stored)
    return lambda device_id: log_map.zone or metering.for_device(device_id).zone


def _open(file: Path, log_map: LogMap, zone_of: ZoneOf) -> Source:
    try:
        return open_source(file, log_map, zone_of)
    except MapNeeded as error:
        click.echo(error.starter.encode(), nl=False)
        raise InputError(f"{error}; save the starter map on standard output, check it, and pass it as --map") from None


@contextmanager
def _destination(
    deployment: Deployment, url: str | None, token: str | None, record: Path | None
) -> Iterator[Destination]:
    with ExitStack() as stack:
        if not url and (running := deployment.running()):
            url, token = running.ingest_url, running.token
        if url and record:
            raise InputError("a running pipeline would do the work, so --record belongs on its command")
        if not url:
            stack.enter_context(locked(deployment.data_dir))
        with reachable():
            db = stack.enter_context(closing(deployment.open_db(create=not url)))
        served = partial(is_served, deployment, db)
        if bool(url) != served():
            raise InputError(
                "no service is at work on this database: pass the --db of the ingest at --url"
                if url
                else "services are at work on this database: pass their ingest's address as --url"
            )
        amend_settings(deployment, db)
        if url:
            client = stack.enter_context(closing(IngestClient(url, token)))
            yield OverHttp(db, client, served, partial(wait_for, deployment, db))
        else:
            recording = stack.enter_context(closing(FileRecording(record, fresh=True))) if record else None
            pipeline = LocalPipeline(db, deployment.config, SkippingClock(), recording)
            yield InProcess(stack.enter_context(closing(pipeline)))


def _send(file: Path, source: Source, destination: Destination, zone_of: ZoneOf, account: Account) -> None:
    if ignored := source.ignored_columns:
        names = ", ".join(map(repr, ignored[:_SHOWN_COLUMNS])) + (", ..." if ignored[_SHOWN_COLUMNS:] else "")
        click.echo(f"Columns left out, since no map names them: {names}", err=True)
    hidden = not sys.stderr.isatty()
    reasons: list[str] = []
    lines = 0 if hidden else _count_lines(file)
    with click.progressbar(length=lines, label=file.name, show_percent=True, file=sys.stderr, hidden=hidden) as bar:
        for progress in replay(source.entries(), destination, zone_of, account):
            bar.update(progress.line - bar.pos)
            reasons += progress.reject_reasons[: _SHOWN_REJECTS - len(reasons)]
        bar.update(lines - bar.pos)
    for reason in reasons:
        click.echo(f"{file}: {reason}", err=True)
    if account.rejected > len(reasons):
        click.echo(f"... and {account.rejected - len(reasons):,} more: see `cinga export rejects`", err=True)


def _count_lines(file: Path) -> int:
    with file.open("rb") as binary:
        return 1 + sum(chunk.count(b"\n") for chunk in iter(lambda: binary.read(2**20), b""))


def _summary(account: Account) -> str:
    return (
        "Rows: {rows:,} read, {accepted:,} accepted, {duplicate:,} duplicate, {rejected:,} rejected, {empty:,} empty\n"
        "Readings: {completed:,} completed, {failed:,} failed"
    ).format(**account.counts())
