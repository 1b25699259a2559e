"""The scenario file: a fleet, faults, and what is expected."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Self

import tomli_w
from pydantic import Field

from pipeline.config.file import Config, IngestSettings, ObserverSettings, RunnerSettings, parse_config, read_toml
from pipeline.config.section import Section
from pipeline.errors import InputError
from simulator.checkers.paths import PATHS
from simulator.faults.base import Duration, Fault, scaled_times
from simulator.faults.registry import parse_fault, parse_table
from simulator.fleet.ids import device_id_of

SHIPPED = Path(__file__).with_name("shipped")
MAX_READINGS = 200_000
MAX_READINGS_IN_A_FILE = 20_000  # a virtual run keeps its recording in memory, about 100 kB for each
MAX_FAULTS = 1_000

SECTIONS: dict[str, type[Section]] = {"observer": ObserverSettings, "ingest": IngestSettings, "runner": RunnerSettings}
_Count = Annotated[int, Field(ge=0, strict=True)]


class FleetPlan(Section):
    devices: Annotated[int, Field(ge=1, le=10_000, strict=True)] = 3
    readings: Annotated[int, Field(ge=1, le=MAX_READINGS, strict=True)] = 5  # of each device
    every_sec: Annotated[float, Field(gt=0, le=3600, strict=True)] = 2
    # On the devices' clocks. Readings that are minutes apart fill several windows in a short run.
    step_sec: Annotated[float, Field(ge=1, le=3600, strict=True)] = 240


class Bounds(Section):
    min: _Count = 0
    max: _Count | None = None

    def __contains__(self, count: int) -> bool:
        return self.min <= count and (self.max is None or count <= self.max)

    def __str__(self) -> str:
        if self.max is None:
            return f"at least {self.min}"
        return str(self.min) if self.min == self.max else f"{self.min} to {self.max}"


@dataclass(frozen=True)
class Scenario:
    name: str
    about: str = ""  # what it teaches
    seed: int = 1
    workers: int = 1  # processes of each service
    heal_after_sec: float = 600  # how long faults with no end go on after the last thing that is planned
    fleet: FleetPlan = field(default_factory=FleetPlan)
    faults: tuple[Fault, ...] = ()
    expect: dict[str, Bounds] = field(default_factory=dict)
    config: Config = field(default_factory=Config)

    def scaled(self, factor: float) -> Self:
        """With every timer and every fault's times multiplied, for a run in real time. The readings stay the same."""
        sections = {name: getattr(self.config, name) for name in SECTIONS}
        timers = {name: each.model_copy(update=scaled_times(vars(each), factor)) for name, each in sections.items()}
        return replace(
            self,
            heal_after_sec=self.heal_after_sec * factor,
            fleet=self.fleet.model_copy(update={"every_sec": self.fleet.every_sec * factor}),
            faults=tuple(fault.scaled(factor) for fault in self.faults),
            config=self.config.model_copy(update=timers),
        )

    def to_toml(self) -> str:
        head = _File(about=self.about, seed=self.seed, workers=self.workers, heal_after_sec=self.heal_after_sec)
        tables = {
            "fleet": self.fleet.model_dump(),
            "expect": {name: bounds.model_dump(exclude_none=True) for name, bounds in self.expect.items()},
            "config": self.config.model_dump(exclude_defaults=True),
        }
        written = head.model_dump(exclude_defaults=True) | {name: table for name, table in tables.items() if table}
        faults = ["[[faults]]\n" + tomli_w.dumps(fault.written()) for fault in self.faults]
        return "\n".join([tomli_w.dumps(written), *faults])


class _File(Section):
    about: str = ""
    seed: _Count = Scenario.seed
    workers: Annotated[int, Field(ge=1, le=4, strict=True)] = Scenario.workers
    heal_after_sec: Duration = Scenario.heal_after_sec
    fleet: Any = {}
    faults: list[Any] = Field(default=[], max_length=MAX_FAULTS)
    expect: dict[str, Any] = {}
    config: dict[str, Any] = {}


def parse_scenario(name: str, written: dict[str, Any]) -> Scenario:
    file = parse_table(_File, written)
    fleet = parse_table(FleetPlan, file.fleet, "fleet.")
    if fleet.devices * fleet.readings > MAX_READINGS_IN_A_FILE:
        raise InputError(f"fleet: a scenario may have {MAX_READINGS_IN_A_FILE:,} readings in all")
    faults = tuple(parse_fault(table, f"faults.{number}.") for number, table in enumerate(file.faults))
    device_ids = {None, *map(device_id_of, range(fleet.devices))}
    for number, fault in enumerate(faults):
        if getattr(fault, "device_id", None) not in device_ids:
            raise InputError(f"faults.{number}.device: the fleet's devices are 0 to {fleet.devices - 1}")
    _check_keys("expect", file.expect, PATHS)
    _check_keys("config", file.config, SECTIONS)
    expect = {path: _parse_bounds(bounds, f"expect.{path}") for path, bounds in file.expect.items()}
    for key, table in file.config.items():
        parse_table(SECTIONS[key], table, f"config.{key}.")  # its message lists the keys
    config = parse_config(file.config)
    return Scenario(name, file.about, file.seed, file.workers, file.heal_after_sec, fleet, faults, expect, config)


def _check_keys(where: str, written: dict[str, Any], choices: dict[str, Any]) -> None:
    for key in written:
        if key not in choices:
            raise InputError(f"{where}.{key}: unknown key; the keys are {', '.join(choices)}")


def _parse_bounds(written: Any, where: str) -> Bounds:
    if type(written) is int and written >= 0:
        return Bounds(min=written, max=written)
    if not isinstance(written, dict):
        raise InputError(f"{where}: must be a count such as 3, or a range such as {{ min = 1, max = 3 }}")
    return parse_table(Bounds, written, f"{where}.")


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def load_scenario(name_or_file: str) -> Scenario:
    path = SHIPPED / f"{name_or_file}.toml" if name_or_file in shipped_names() else Path(name_or_file)
    if not path.suffix and not path.exists():
        raise InputError(f"there is no scenario {name_or_file!r}; give a file, or one of {', '.join(shipped_names())}")
    written = read_toml(path)
    if not written:  # it would pass, with no fault and nothing expected
        raise InputError(f"{path}: the file is empty")
    try:
        return parse_scenario(path.stem, written)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
