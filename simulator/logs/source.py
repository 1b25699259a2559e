"""What every reader gives: the file's rows, one by one, each a packet, a bad row or nothing."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TextIO

from pipeline.errors import InputError

MAX_LINE_CHARS = 1_000_000


class BadRow(Exception):
    """One row cannot be read. The others go on."""


class Entry(NamedTuple):
    """A row with neither a packet nor a problem holds no reading: it is empty, or part of a header."""

    line: int
    text: str  # as it came
    packet: bytes | None = None
    problem: str | None = None


class Source(Protocol):
    """A file that has been checked: whatever is ambiguous in it has raised an `InputError` already."""

    @property
    def ignored_columns(self) -> Sequence[str]: ...

    def entries(self) -> Iterator[Entry]: ...


def open_text(path: Path, encoding: str = "utf-8-sig") -> TextIO:
    # A damaged byte spoils its own row only, and `to_bytes` gives it back.
    return path.open(encoding=encoding, errors="surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def numbered_lines(file: TextIO) -> Iterator[tuple[int, str]]:
    """A line past the limit is cut one character after it."""
    number = 0
    try:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARS + 1), ""), start=1):
            yield number, line
            while len(line) > MAX_LINE_CHARS and not line.endswith("\n"):
                line = file.readline(MAX_LINE_CHARS + 1)
    except UnicodeError as error:
        raise InputError(f"after line {number}: {error}") from None


def shown(text: str) -> str:
    """A user's text, short and safe for a one-line message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
