"""The `cinga` command. A subcommand's module is imported only when it is called, which keeps `--help` instant."""

import os
import sys
from importlib import import_module
from itertools import pairwise
from typing import Any

import click

from cinga.secrets import hide_secret_arguments
from cinga.text import require_utf8
from pipeline.errors import InputError, Outage, WorkError

# Each name is a module in `cinga.commands` that defines `command`.
COMMANDS = {
    "run": "Start the whole pipeline, with simulated devices.",
    "demo": "Take a guided tour of the running pipeline.",
    "service": "Run one service against outside servers.",
    "status": "Show the services and the counts of readings.",
    "trace": "Show one reading's history.",
    "replay": "Send a file of packets or a meter's log through the pipeline.",
    "export": "Write a table to standard output.",
    "redrive": "Run permanently failed readings again.",
    "reprocess": "Recompute stored readings under the present configuration.",
    "scenario": "Run the pipeline under faults, and judge its guarantees.",
    "inject": "Start a fault in the running pipeline.",
    "heal": "End the faults in the running pipeline.",
    "simulate": "Run one random fault schedule for each seed.",
    "validate": "Check buffers, events or a recording against the contracts.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"cinga.commands.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        _check_text(args)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, WorkError, Outage) as error:
            click.echo(f"cinga: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)


def _check_text(arguments: list[str]) -> None:
    for before, argument in pairwise(["", *arguments]):
        if arguments[0] == "replay" and os.path.isfile(argument):
            continue  # a log is only read, and may have any name that its logger gave it
        option = argument if argument.startswith("--") else before if "=" not in before else ""
        name = option.partition("=")[0]
        require_utf8(argument, f"what follows {name}" if name.startswith("--") and name.isascii() else "an argument")
    for name, value in os.environ.items():
        if name.startswith("CINGA_"):
            require_utf8(value, name)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="cinga")
def cli() -> None:
    """A three-phase energy-meter pipeline, with a simulator that feeds it readings and faults."""


def main() -> None:
    hide_secret_arguments(sys.argv[1:])
    cli(prog_name="cinga")
