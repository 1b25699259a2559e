"""Finds the stages. A process imports only the one that it runs."""

import runpy
from importlib import import_module
from pathlib import Path

from pipeline.contracts.stages import STAGE_NAMES
from pipeline.errors import InputError
from pipeline.stage import Stage


def load_stage(name: str) -> Stage:
    stage: Stage = import_module(f"services.{name}").STAGE
    return stage


def load_stand_in(path: Path) -> Stage:
    """A user's own implementation of a stage: a Python file that defines `STAGE`."""
    try:
        stage = runpy.run_path(str(path)).get("STAGE")
    except Exception as error:
        raise InputError(f"{path}: {type(error).__name__}: {error}") from None
    if not isinstance(stage, Stage) or stage.name not in STAGE_NAMES:
        raise InputError(f"{path}: needs `STAGE = Stage(NAME, function)`, with NAME one of {', '.join(STAGE_NAMES)}")
    return stage
