"""`cinga redrive`"""

from contextlib import closing

import click

from cinga.deployment import Deployment
from cinga.options import with_deployment
from cinga.rerun import report_failures, run_again
from cinga.settings import amend_settings
from pipeline.errors import InputError
from pipeline.ledger.requeue import failed_streams, redrive
from pipeline.ledger.tally import read_tally


@click.command("redrive")
@click.argument("stream_ids", metavar="[STREAM_ID]...", type=click.IntRange(0, 2**63 - 1), nargs=-1)
@with_deployment
def command(deployment: Deployment, stream_ids: tuple[int, ...]) -> None:
    """Run permanently failed readings again: those named, or all of them. Returns when they have ended."""
    with closing(deployment.open_db()) as db:
        with db.read() as tx:
            failed, accepted = failed_streams(tx), read_tally(tx).accepted
        for stream_id in sorted(set(stream_ids).difference(failed)):
            cause = "is not permanent_failed" if 0 < stream_id <= accepted else "does not exist"
            raise InputError(f"stream {stream_id} {cause}")
        amend_settings(deployment, db)
        chosen = sorted(set(stream_ids)) or failed
        failures = run_again(deployment, db, chosen, redrive)
    click.echo(f"Redrove {len(chosen):,} readings: {len(chosen) - len(failures):,} completed.")
    report_failures(failures)
