"""The exceptions that carry meaning between the parts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError


class Outage(Exception):
    """Kafka, Redis or the database is away. The work waits; the call may or may not have taken effect."""


class StageError(Exception):
    """One reading cannot pass a stage."""

    def __init__(self, code: str, message: str, *, retryable: bool) -> None:
        super().__init__(message)
        self.code = code
        self.retryable = retryable


class InputError(Exception):
    """A user's mistake. The command line prints its one line and exits with 2."""


class WorkError(Exception):
    """A command could not finish. The command line prints its one line and exits with 1."""


def describe(error: "ValidationError") -> list[str]:
    """One `field: problem` line for each mistake."""
    return [_describe_one(mistake) for mistake in error.errors(include_url=False)]


def _describe_one(mistake: Mapping[str, Any]) -> str:
    field = ".".join(str(part) for part in mistake["loc"])
    problem = "unknown key" if mistake["type"] == "extra_forbidden" else mistake["msg"].removeprefix("Value error, ")
    return f"{field}: {problem}" if field else str(problem)
