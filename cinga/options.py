"""The options that several commands share."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import Any

import click

from cinga.deployment import Deployment
from pipeline.errors import InputError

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


class Seconds(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        seconds = super().convert(value, param, ctx)
        if math.isnan(seconds):  # which passes every range
            self.fail(f"{value} is not a number.", param, ctx)
        return seconds


def _with_variable(name: str, **settings: Any) -> Decorator:
    """An option that can also be set as a `CINGA_*` variable."""
    return click.option(name, envvar="CINGA" + name[1:].upper().replace("-", "_"), show_envvar=True, **settings)


def with_deployment(command: Command) -> Command:
    """Adds --data-dir, --config, --kafka, --redis and --db, and passes them as `deployment`."""

    @wraps(command)
    def call(data_dir: Path, config: Path | None, kafka: str, redis: str, db: str, **others: Any) -> Any:
        return command(deployment=Deployment(data_dir.absolute(), config, kafka, redis, db), **others)

    return _with_variable("--data-dir", **_DEPLOYMENT_OPTIONS["data-dir"])(server_options(call))


def server_options(command: Command) -> Command:
    """Adds --config, --kafka, --redis and --db, for a command that has its own idea of the data folder."""
    for name in ("db", "redis", "kafka", "config"):
        command = _with_variable(f"--{name}", **_DEPLOYMENT_OPTIONS[name])(command)
    return command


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
outside_faults_option: Decorator = click.option(
    "--allow-outside-faults",
    is_flag=True,
    help="Let faults touch Cinga's keys, topics and connections on the servers of --kafka, --redis and --db.",
)
partitions_option: Decorator = click.option(
    "--partitions", type=click.IntRange(1, 1000), default=4, help="For topics that outside Kafka lacks [4]."
)


def port_option(name: str, default: int, purpose: str) -> Decorator:
    text = f"{purpose}; 0 picks a free one [{default}]."
    return _with_variable(name, type=click.IntRange(0, 65535), metavar="PORT", default=default, help=text)


def span_options(command: Command) -> Command:
    """Adds --from and --to, and passes them as `start` and `end`."""

    def parse(_ctx: click.Context, option: click.Parameter, written: str | None) -> datetime | None:
        try:
            return None if written is None else datetime.fromisoformat(written)
        except ValueError:
            raise InputError(f"{option.opts[0]} {written} is not a time such as 2026-03-12T09:49:58Z") from None

    start = click.option("--from", "start", metavar="TIME", callback=parse, help="From this time, included.")
    end = click.option("--to", "end", metavar="TIME", callback=parse, help="Up to this time, excluded.")
    return start(end(command))


def token_option(text: str) -> Decorator:
    def check(_ctx: click.Context, _param: click.Parameter, token: str | None) -> str | None:
        if token and not re.fullmatch(r"[!-~]([ -~]*[!-~])?", token):
            raise InputError("the token travels in a header, so it must be printable ASCII with no space at its ends")
        return token

    return _with_variable("--token", callback=check, help=text)


def listen_options(command: Command) -> Command:
    """Adds --host, --port and --token, for ingest."""
    for option in (
        token_option("Devices must send this bearer token."),
        port_option("--port", 8470, "Ingest's port"),
        click.option("--host", default="127.0.0.1", help="Ingest's address. Beyond loopback it needs --token."),
    ):
        command = option(command)
    return command


def check_record(record: Path | None, deployment: Deployment, *inputs: Path | None) -> None:
    """A recording starts by emptying its file."""
    if record and record.exists():
        for path in (deployment.sqlite_path, deployment.config_source, *inputs):
            if isinstance(path, Path) and path.exists() and record.samefile(path):
                raise InputError(f"--record would overwrite {record}")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """A file that an option names and that cannot be written is the user's to mend."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
