"""`cinga run`"""

import time
from contextlib import closing
from typing import Any

import click
import orjson

from cinga.counts import counts_line
from cinga.deployment import Deployment
from cinga.live_table import show_progress
from cinga.monitor import Monitor
from cinga.options import (
    Seconds,
    check_record,
    listen_options,
    outside_faults_option,
    partitions_option,
    port_option,
    record_option,
    stage_option,
    with_deployment,
)
from cinga.runtime.pipeline import ProcessPipeline, RunOptions
from cinga.runtime.signals import stop_on_signals
from cinga.secrets import redact
from pipeline.contracts.example import EXAMPLE_PACKET
from pipeline.contracts.stages import SERVICE_NAMES


@click.command("run")
@click.option("--devices", type=click.IntRange(0, 1_000_000), default=25, help="Simulated devices; 0 for none [25].")
@click.option(
    "--interval",
    "interval_sec",
    type=Seconds(0.01, 86_400),
    default=2,
    metavar="SECONDS",
    help="Between one device's reports [2].",
)
@click.option("--seed", type=click.IntRange(0, 2**32), default=1, help="Of the simulated fleet [1].")
@click.option("--duration", type=Seconds(0), metavar="SECONDS", help="Stop after this long.")
@listen_options
@port_option("--console-port", 8471, "The web console's port")
@click.option("--workers", type=click.IntRange(1, 64), default=1, help="Processes for each service [1].")
@partitions_option
@click.option("--fresh", is_flag=True, help="Erase the stored data first.")
@record_option
@stage_option
@click.option(
    "--without", type=click.Choice(SERVICE_NAMES), multiple=True, metavar="SERVICE", help="Leave it for you to run."
)
@outside_faults_option
@with_deployment
def command(deployment: Deployment, duration: float | None, **options: Any) -> None:
    """Start the eight services, whichever servers no option names, and a simulated fleet. Ctrl-C stops them."""
    check_record(options["record"], deployment, *options["stand_ins"])
    stop = stop_on_signals()
    with ProcessPipeline(deployment, RunOptions(**options)) as pipeline:
        started_at, completed_before = time.monotonic(), pipeline.tally().completed
        click.echo(_greeting(pipeline))
        with closing(pipeline.deployment.open_bus()) as bus:
            show_progress(Monitor(pipeline.db, bus), stop, duration)
        tally = pipeline.finish()
    click.echo(f"Completed {tally.completed - completed_before:,} readings in {time.monotonic() - started_at:.0f} s.")
    click.echo(counts_line(tally))
    if tally.unfinished:
        click.echo("The unfinished readings are stored, and the next run takes them up.")
    if tally.permanent_failed:
        click.echo("`cinga redrive` runs the failed readings again.")


def _greeting(pipeline: ProcessPipeline) -> str:
    running = pipeline.running
    kafka_hint = f"  built in; look with: kcat -b {running.kafka} -C -t cinga.synth.ready"
    redis_hint = f"  built in; look with: redis-cli -u {running.redis} keys '*'"
    token = ' -H "Authorization: Bearer $CINGA_TOKEN"' if running.token else ""
    return "\n".join(
        [
            "Cinga is running. Ctrl-C stops it.",
            f"  Console   {running.console_url}",
            f"  Ingest    {running.ingest_url}/ingest",
            f"  Kafka     {running.kafka}{kafka_hint if running.embedded_kafka else ''}",
            f"  Redis     {redact(running.redis)}{redis_hint if running.embedded_redis else ''}",
            f"  Database  {pipeline.deployment.sqlite_path or redact(str(running.db))}",
            f"  Log       {pipeline.log_path}",
            "Post the contract's example:",
            f"  curl {running.ingest_url}/ingest{token} -H 'Content-Type: application/json'"
            f" -d '{orjson.dumps(EXAMPLE_PACKET).decode()}'",
        ]
    )
