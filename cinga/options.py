"""The options that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from cinga.deployment import Deployment

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

FILE = click.Path(dir_okay=False, path_type=Path)

_DEPLOYMENT_OPTIONS: dict[str, dict[str, Any]] = {
    "data-dir": {"type": Path, "default": "cinga-data", "metavar": "DIR", "help": "Where the data is [./cinga-data]."},
    "config": {"type": Path, "metavar": "FILE", "help": "A TOML configuration file."},
    "kafka": {"metavar": "SERVERS", "help": "Outside Kafka, such as localhost:9092."},
    "redis": {"metavar": "URL", "help": "Outside Redis, such as redis://localhost:6379."},
    "db": {"metavar": "URL", "help": "PostgreSQL, such as postgresql://localhost/cinga, or sqlite:///FILE."},
}


def with_deployment(command: Command) -> Command:
    """Adds --data-dir, --config, --kafka, --redis and --db, and passes them as `deployment`."""

    @wraps(command)
    def call(data_dir: Path, config: Path | None, kafka: str, redis: str, db: str, **others: Any) -> Any:
        return command(deployment=Deployment(data_dir.absolute(), config, kafka, redis, db), **others)

    decorated: Command = call
    for name, settings in reversed(_DEPLOYMENT_OPTIONS.items()):
        variable = "CINGA_" + name.upper().replace("-", "_")
        decorated = click.option(f"--{name}", envvar=variable, show_envvar=True, **settings)(decorated)
    return decorated


record_option: Decorator = click.option(
    "--record", type=FILE, metavar="FILE", help="Write each message and buffer write to this file, as JSON Lines."
)
stage_option: Decorator = click.option(
    "--stage",
    "stand_ins",
    type=click.Path(exists=True, dir_okay=False, path_type=Path, resolve_path=True),
    multiple=True,
    metavar="FILE.py",
    help="Use the STAGE that this file defines in place of the built-in one.",
)
partitions_option: Decorator = click.option(
    "--partitions", type=click.IntRange(1, 1000), default=4, help="For topics that outside Kafka lacks [4]."
)


def listen_options(command: Command) -> Command:
    """Adds --host, --port and --token, for ingest."""
    for option in (
        click.option("--token", envvar="CINGA_TOKEN", show_envvar=True, help="Devices must send this bearer token."),
        click.option("--port", type=click.IntRange(0, 65535), default=8470, help="Ingest's port; 0 picks one [8470]."),
        click.option("--host", default="127.0.0.1", help="Ingest's address. Beyond loopback it needs --token."),
    ):
        command = option(command)
    return command
