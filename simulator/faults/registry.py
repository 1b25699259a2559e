"""Every kind of fault by its name, and how one is read from a table."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from pipeline.errors import InputError, describe
from simulator.faults import acts, devices  # noqa: F401 - importing them registers their kinds
from simulator.faults.base import KINDS, Fault
from simulator.faults.traps import events, requests, stages, steps  # noqa: F401

__all__ = ["KINDS", "parse_fault", "parse_table"]

ModelT = TypeVar("ModelT", bound=BaseModel)


def parse_table(model: type[ModelT], written: Any, where: str = "") -> ModelT:
    """A mistake is reported with its key, after `where`, and with the valid choices."""
    if not isinstance(written, Mapping):
        raise InputError(f"{where.rstrip('.')}: must be a table")
    try:
        return model.model_validate(written)
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and the misspelling says more.
        mistakes = sorted(describe(error), key=lambda mistake: not mistake.endswith("unknown key"))
        choices = f"; the keys are {', '.join(model.model_fields)}" if mistakes[0].endswith("unknown key") else ""
        raise InputError(f"{where}{mistakes[0]}{choices}") from None


def parse_fault(written: Any, where: str = "") -> Fault:
    if not isinstance(written, Mapping):
        raise InputError(f"{where.rstrip('.')}: must be a table")
    kind = written.get("kind")
    if not isinstance(kind, str) or kind not in KINDS:
        problem = "missing" if kind is None else f"there is no fault {kind!r}"
        raise InputError(f"{where}kind: {problem}; the kinds are {', '.join(sorted(KINDS))}")
    return parse_table(KINDS[kind], {key: value for key, value in written.items() if key != "kind"}, where)
