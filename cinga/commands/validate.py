"""`cinga validate`"""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import click
import msgspec

from cinga.deployment import Deployment, reachable
from cinga.options import FILE, Seconds, with_deployment
from cinga.runtime.signals import stop_on_signals
from pipeline.contracts.codec import UNREADABLE
from pipeline.contracts.recording_check import RecordingCheck
from pipeline.contracts.stages import TOPICS
from pipeline.contracts.validation import check_buffer, check_event
from pipeline.errors import InputError
from simulator.recording import message_line

_FIXTURES = Path("fixtures")
_MAX_DOCUMENT_BYTES = 64 * 1024 * 1024  # JSON Lines are streamed, and have no limit

Found = tuple[str, Any]  # where, and the value or the error that reading it gave


@click.command("validate")
@click.argument("files", metavar="[FILE]...", type=click.Path(exists=True, path_type=Path), nargs=-1)
@click.option("--live", is_flag=True, help="Check the topics of the running pipeline, or of --kafka.")
@click.option("--duration", type=Seconds(0), metavar="SECONDS", help="With --live: stop after this long.")
@click.option("--schema", type=FILE, help="Check each value against this JSON Schema too.")
@with_deployment
def command(
    deployment: Deployment, files: tuple[Path, ...], live: bool, duration: float | None, schema: Path | None
) -> None:
    """Check buffers, events or recordings against the contracts, and name each field at fault.

    A FILE is JSON or JSON Lines, or a folder of such files. With none, ./fixtures is checked.
    """
    if live or (deployment.kafka and not files):
        sources = [_live_messages(deployment.attached(), duration)]
    elif files or _FIXTURES.is_dir():
        sources = [_values_in(path) for given in files or [_FIXTURES] for path in _files_under(given)]
    else:
        raise InputError("name a FILE to check, or pass --live")
    by_schema = _schema_check(schema) if schema else lambda _: []
    checked = faulty = 0
    for source in sources:
        recording = RecordingCheck()
        for where, value in source:
            problems = _problems(value, recording) or by_schema(value)
            for problem in problems:
                click.echo(f"{where}: {problem}")
            checked, faulty = checked + 1, faulty + bool(problems)
    if not checked:
        raise InputError("there was nothing to check")
    click.echo(f"{checked:,} checked, {faulty:,} at fault")
    if faulty:
        raise SystemExit(1)


def _problems(value: Any, recording: RecordingCheck) -> list[str]:
    if isinstance(value, UNREADABLE):
        return [f"not JSON: {value}"]
    if not isinstance(value, dict):
        return ["not a JSON object"]
    if "topic" in value or ("buffer" in value and "value" in value):
        return [problem.text for problem in recording.feed(value)]
    return check_event(value) if value.keys() & {"event", "meta", "context"} else check_buffer(value)


def _files_under(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(each for each in path.rglob("*.json*") if not each.name.endswith(".schema.json"))


def _decode(text: bytes) -> Any:
    try:
        return msgspec.json.decode(text.removeprefix(b"\xef\xbb\xbf"))
    except UNREADABLE as error:
        return error


def _values_in(path: Path) -> Iterator[Found]:
    try:
        with path.open("rb") as file:
            lines = ((number, line) for number, line in enumerate(file, start=1) if line.strip())
            number, first = next(lines, (0, b""))
            if isinstance(_decode(first), dict) or (first and path.suffix in (".jsonl", ".ndjson")):
                yield f"{path}:{number}", _decode(first)
                yield from ((f"{path}:{number}", _decode(line)) for number, line in lines)
            elif first:
                yield from _document(path, first + file.read(_MAX_DOCUMENT_BYTES))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _document(path: Path, text: bytes) -> Iterable[Found]:
    if len(text) > _MAX_DOCUMENT_BYTES:
        raise InputError(f"{path}: a JSON document may have {_MAX_DOCUMENT_BYTES} bytes; use JSON Lines")
    whole = _decode(text)
    if isinstance(whole, list):
        return [(f"{path}[{index}]", value) for index, value in enumerate(whole)]
    return [(str(path), whole)]


def _live_messages(deployment: Deployment, duration_sec: float | None) -> Iterator[Found]:
    stop = stop_on_signals()
    with (
        reachable(),
        closing(deployment.open_bus(with_headers=True)) as bus,
        closing(bus.consumer(f"cinga.validate-{os.getpid()}", TOPICS)) as consumer,
    ):
        click.echo("Checking every topic from its oldest message. Ctrl-C stops.", err=True)
        deadline = time.monotonic() + (float("inf") if duration_sec is None else duration_sec)
        while not stop.is_set() and time.monotonic() < deadline:
            for message in consumer.poll(1000, 0.2):
                line = message_line(message)
                yield f"{message.topic}, key {line['key']!r}", line


def _schema_check(path: Path) -> Callable[[Any], list[str]]:
    from jsonschema import Draft202012Validator, SchemaError

    try:
        schema = msgspec.json.decode(path.read_bytes())
        Draft202012Validator.check_schema(schema)
    except (OSError, ValueError, SchemaError) as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from None
    validator = Draft202012Validator(schema)
    return lambda value: [f"{error.json_path}: {error.message}" for error in validator.iter_errors(value)]
