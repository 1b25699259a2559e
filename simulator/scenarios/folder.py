"""The data folder of a scenario's run. It is emptied first, so it must never be one that holds anything else."""

from pathlib import Path

from pipeline.errors import InputError
from simulator.scenarios.model import Scenario

_MARKER = ".cinga-scenario"
RECORDING = "recording.jsonl"


def prepare_folder(folder: Path, scenario: Scenario) -> None:
    """Leave the folder with only a copy of the scenario in it, and the mark that it is a scenario's."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        present = [path for path in folder.iterdir() if path.name != "lock"]
        if present and not (folder / _MARKER).exists():
            raise InputError(f"{folder} holds data that is not a scenario's: give an empty folder with --data-dir")
        for path in present:
            if path.name.startswith(("cinga.db", "cinga.log")) or path.name == RECORDING:
                path.unlink()
        (folder / _MARKER).write_text(scenario.to_toml(), encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot use {folder} as the data folder: {error.strerror}") from None
