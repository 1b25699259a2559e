"""The TOML file. Everything in it is optional."""

import tomllib
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError, field_validator

from pipeline.config.metering import Metering, normal_device_id
from pipeline.config.section import Section
from pipeline.errors import InputError, describe

Seconds = Annotated[float, Field(gt=0, le=1e7, strict=True)]
Size = Annotated[int, Field(gt=0, strict=True)]
Days = Annotated[float, Field(gt=0, le=36500, strict=True)]


class ObserverSettings(Section):
    max_retry: Annotated[int, Field(ge=0, strict=True)] = 3
    backoff_sec: Annotated[list[Annotated[float, Field(ge=0, le=1e7)]], Field(min_length=1)] = [5, 15, 45]
    stage_timeout_sec: Seconds = 30
    stale_timeout_sec: Seconds = 420


class IngestSettings(Section):
    max_in_progress: Size = 5_000
    max_waiting: Size = 100_000
    max_waiting_per_device: Size = 20_000
    sweep_sec: Seconds = 2


class RunnerSettings(Section):
    batch_size: Annotated[Size, Field(le=10_000)] = 1_000


class RetentionSettings(Section):
    ledger_days: Days = 90
    traces: Annotated[int, Field(ge=0, strict=True)] = 100_000  # of the newest runs; 0 turns tracing off


class Config(Section):
    observer: ObserverSettings = ObserverSettings()
    ingest: IngestSettings = IngestSettings()
    runner: RunnerSettings = RunnerSettings()
    retention: RetentionSettings = RetentionSettings()
    kafka: dict[str, str | int | float | bool] = Field(default={}, repr=False)  # librdkafka's names; may hold secrets
    defaults: dict[str, Any] = {}
    devices: dict[str, dict[str, Any]] = {}

    @field_validator("devices")
    @classmethod
    def _normalise_ids(cls, devices: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        normal: dict[str, dict[str, Any]] = {}
        for written, table in devices.items():
            if normal.setdefault(normal_device_id(written), table) is not table:
                raise ValueError(f"{normal_device_id(written)} is listed twice")
        return normal

    @cached_property
    def metering(self) -> Metering:
        return Metering(self.defaults, self.devices)


def _check_integers(written: Any, path: str) -> None:
    """TOML, SQL and orjson have 64 bits for an integer, and tomllib does not check that."""
    if isinstance(written, dict | list):
        for key, value in written.items() if isinstance(written, dict) else enumerate(written):
            _check_integers(value, f"{path}.{key}")
    elif isinstance(written, int) and abs(written) >= 2**63:
        raise InputError(f"{path[1:]}: the number is too large")


def parse_config(written: dict[str, Any]) -> Config:
    _check_integers(written, "")
    try:
        config = Config.model_validate(written)
    except ValidationError as error:
        raise InputError(describe(error)[0]) from None
    config.metering.check()
    return config


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def load_config(path: Path | None) -> Config:
    if path is None:
        return Config()
    written = read_toml(path)
    try:
        return parse_config(written)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
