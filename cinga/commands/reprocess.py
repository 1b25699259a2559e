"""`cinga reprocess`"""

from array import array
from contextlib import closing
from datetime import datetime

import click

from cinga.deployment import Deployment
from cinga.options import span_options, with_deployment
from cinga.rerun import report_failures, run_again
from cinga.settings import amend_settings, amended
from pipeline.config.metering import normal_device_id
from pipeline.config.versions import ConfigVersions
from pipeline.errors import InputError
from pipeline.ledger.requeue import requeue
from pipeline.ports import Database
from pipeline.times import format_time, to_us


@click.command("reprocess")
@click.option("--device", required=True, metavar="ID", help="The device whose readings are recomputed.")
@span_options
@with_deployment
def command(deployment: Deployment, device: str, start: datetime | None, end: datetime | None) -> None:
    """Run a device's stored packets again under --config, and return when that is done.

    The device gets the file's settings alone. What the file says of other devices, in [defaults] or in their tables,
    holds for their new readings from then on; what it leaves out stays. It is safe to interrupt this and to repeat it.
    """
    device_id = normal_device_id(device)
    with closing(deployment.open_db()) as db:
        zone = amended(deployment, ConfigVersions(db).newest(), [device_id]).for_device(device_id).zone
        span = to_us(start, zone) if start else 0, to_us(end, zone) if end else 2**62
        _stored_streams(db, device_id, *span)  # a refusal leaves the settings as they were
        version = amend_settings(deployment, db, replaced=[device_id])
        stream_ids = _stored_streams(db, device_id, *span)  # with those that came before the settings changed
        failures = run_again(deployment, db, stream_ids, requeue)
    click.echo(f"Reprocessed {len(stream_ids):,} readings of {device_id} under settings version {version}.")
    report_failures(failures)


def _stored_streams(db: Database, device_id: str, start_us: int, end_us: int) -> "array[int]":
    """In device-time order."""
    stream_ids, pruned_until_us = array("q"), None
    with db.read() as tx:
        for time_us, stream_id in tx.stream(
            "SELECT f.device_time_us, p.stream_id FROM fingerprints f LEFT JOIN packets p ON p.stream_id = f.stream_id"
            " WHERE f.device_id = ? AND f.device_time_us >= ? AND f.device_time_us < ?"
            " ORDER BY f.device_time_us, f.digest",
            device_id,
            start_us,
            end_us,
        ):
            if stream_id is None:
                pruned_until_us = time_us
            else:
                stream_ids.append(stream_id)
    if pruned_until_us is not None:
        raise InputError(
            f"retention has pruned packets of {device_id} up to {format_time(pruned_until_us)}: pass a later --from"
        )
    if not stream_ids:
        raise InputError(f"{device_id} has no stored reading in that range")
    return stream_ids
