"""The data folder of a scenario's run. It is emptied first, so it must never be one that holds anything else."""

from contextlib import closing
from pathlib import Path

from pipeline.config.file import read_toml
from pipeline.errors import InputError
from pipeline.ledger.tally import read_tally
from pipeline.sql.sqlite import SqliteDatabase
from simulator.faults.registry import parse_table
from simulator.scenarios.model import FleetPlan, Scenario

_MARKER = ".cinga-scenario"
RECORDING = "recording.jsonl"


def check_folder(folder: Path) -> None:
    """Refuse a folder with anything in it but what a scenario left. It touches nothing."""
    if folder.is_dir() and any(path.name != "lock" for path in folder.glob("*")) and not _is_a_scenarios(folder):
        raise InputError(f"{folder} holds data that is not a scenario's: give an empty folder with --data-dir")


def _is_a_scenarios(folder: Path) -> bool:
    """A `cinga run` or a replay in a scenario's folder adds readings beyond those of the scenario's fleet."""
    marker, database = folder / _MARKER, folder / "cinga.db"
    if not marker.is_file() or not database.exists():
        return marker.is_file()
    with closing(SqliteDatabase(database, 0)) as db, db.read() as tx:
        accepted = read_tally(tx).accepted
    fleet = parse_table(FleetPlan, read_toml(marker).get("fleet"), f"{marker}: fleet.")
    return accepted <= fleet.devices * fleet.readings


def prepare_folder(folder: Path, scenario: Scenario) -> None:
    """Leave the folder with only a copy of the scenario in it, and the mark that it is a scenario's."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        check_folder(folder)
        for path in list(folder.iterdir()):
            if path.name.startswith(("cinga.db", "cinga.log")) or path.name == RECORDING:
                path.unlink()
        (folder / _MARKER).write_text(scenario.to_toml(), encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot use {folder} as the data folder: {error.strerror}") from None
