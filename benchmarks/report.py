"""Results go to standard output, and progress to standard error."""

from collections.abc import Callable, Iterable, Mapping
from statistics import median
from typing import Any, TypeVar

import click

from cinga.waiting import poll

T = TypeVar("T")
Figures = dict[str, Any]

_PATIENCE_SEC = 180


class BenchmarkError(Exception):
    """The run went wrong, so its figures would mean nothing."""


def say(line: str) -> None:
    click.echo(line)


def progress(line: str) -> None:
    click.echo(f"  ... {line}", err=True)


def await_true(condition: Callable[[], T | None], what: str) -> T:
    """Through outages."""
    if result := poll(condition, _PATIENCE_SEC):
        return result
    raise BenchmarkError(f"waited {_PATIENCE_SEC} s in vain for {what}")


def medians(rounds: Iterable[Mapping[str, float]]) -> dict[str, float]:
    listed = list(rounds)
    return {name: round(median(each[name] for each in listed), 1) for name in listed[0]}


def listing(figures: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {figure:,g}" for name, figure in figures.items())


def size_option(name: str, default: int, text: str) -> Callable[[T], T]:
    option: Any = click.option(name, type=click.IntRange(1), default=default, show_default=True, help=text)
    return option  # type: ignore[no-any-return]
