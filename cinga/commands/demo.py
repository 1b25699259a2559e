"""`cinga demo`"""

import signal
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from cinga.demo import setting
from cinga.demo.chapters import Tour
from cinga.demo.guide import Guide
from cinga.journey.terminal import screen
from cinga.runtime.pipeline import ProcessPipeline, RunOptions


@click.command("demo")
@click.option("--unattended", is_flag=True, help="Do not wait for keys, as when the input is no terminal.")
@click.option("--data-dir", type=Path, metavar="DIR", help="Keep the data here [a scratch folder, removed afterwards].")
@click.option("--console-port", type=click.IntRange(0, 65535), default=0, help="The web console's port [a free one].")
def command(unattended: bool, data_dir: Path | None, console_port: int) -> None:
    """Take a guided tour of the real pipeline: one reading stage by stage, a retry, an escalation and its redrive,
    a duplicate and a stuck stream. Exits with 1 if the pipeline does not do what the tour expects."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)  # so that the scratch folder goes too
    with ExitStack() as exits:
        data_dir = data_dir or Path(exits.enter_context(TemporaryDirectory(prefix="cinga-demo-")))
        click.echo("Loading a day of history, and starting the services...", err=True)
        deployment, history = setting.prepare(data_dir.absolute())
        options = RunOptions(devices=setting.DEVICES, seed=setting.SEED, console_port=console_port)
        pipeline = exits.enter_context(ProcessPipeline(deployment, options))
        buffers = exits.enter_context(closing(pipeline.deployment.open_buffers()))
        Tour(Guide(pipeline, buffers, screen(), unattended or not sys.stdin.isatty())).give(history)
