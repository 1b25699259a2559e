"""`cinga status`"""

import socket
from contextlib import closing
from typing import Any

import click
import orjson

from cinga.counts import counts_line, counts_of
from cinga.data_folder import Running
from cinga.deployment import Deployment
from cinga.heartbeats import Heartbeat, live_heartbeats
from cinga.options import with_deployment
from pipeline.contracts.stages import SERVICE_NAMES
from pipeline.ledger.tally import read_tally
from pipeline.times import SystemClock


@click.command("status")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@with_deployment
def command(deployment: Deployment, as_json: bool) -> None:
    """Show the services and the counts of readings, while the pipeline runs or afterwards."""
    running = deployment.running()
    with closing(deployment.open_db()) as db, db.read() as tx:
        tally, heartbeats = read_tally(tx), live_heartbeats(tx, SystemClock().now_us())
    services = [entry for name in SERVICE_NAMES for entry in _workers(name, running, heartbeats)]
    if as_json:
        status = {
            "services": services,
            "readings": counts_of(tally),
            "accepted": tally.accepted,
            "duplicates": tally.duplicates,
            "ingest_url": running and running.ingest_url,
            "console_url": running and running.console_url,
        }
        click.echo(orjson.dumps(status))
        return
    for entry in services:
        where = f"pid {entry['pid']} on {entry['host']}" if entry["pid"] else ""
        waits = f", for {entry['waits_for']}" if entry.get("waits_for") else ""
        click.echo(f"{entry['name']:<12} {entry['state']:<8} {where}{waits}".rstrip())
    if running:
        click.echo(f"Console: {running.console_url}  Ingest: {running.ingest_url}/ingest")
    click.echo(counts_line(tally))


def _workers(name: str, running: Running | None, heartbeats: list[Heartbeat]) -> list[dict[str, Any]]:
    """Those that the supervisor has started, and those that report from anywhere."""
    reports: dict[tuple[str, int], dict[str, Any]] = {
        (socket.gethostname(), pid): {"state": "silent"} for pid in (running.pids.get(name, []) if running else [])
    }
    for each in heartbeats:
        if each.service == name:
            reports[each.host, each.pid] = {"state": "waiting" if each.report["waits_for"] else "up", **each.report}
    entries = [{"name": name, "pid": pid, "host": host, **report} for (host, pid), report in reports.items()]
    return entries or [{"name": name, "pid": None, "state": "stopped"}]
