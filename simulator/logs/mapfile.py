"""The `--map` file, which says what a log's columns mean."""

import io
import re
from datetime import UTC, datetime, tzinfo
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from pipeline.catalogue import VARIABLES
from pipeline.config.file import read_toml
from pipeline.config.section import Section
from pipeline.errors import InputError, describe

SPREADSHEET_DAYS = "spreadsheet"  # a `time_format`
COMPUTED = frozenset({"VRMS_A", "IRMS_A", "VRMS_IMB", "IRMS_IMB", "VRMS_U2"})


def _listed(written: Any) -> Any:
    return written if isinstance(written, list) else [written]


def _as_table(written: Any) -> Any:
    return written if isinstance(written, dict) else {"column": written}


Text = Annotated[str, Field(pattern=r"\S")]
Markers = Annotated[list[str], BeforeValidator(lambda written: [str(marker) for marker in _listed(written)])]


class Column(Section):
    column: str | int  # a header, or a position from 1
    scale: Annotated[float, Field(strict=True)] = 1
    missing: Markers = Field(default=[])

    @field_validator("column", mode="before")
    @classmethod
    def _check_column(cls, written: Any) -> Any:
        if (isinstance(written, str) and written.strip()) or (type(written) is int and written > 0):
            return written
        raise ValueError("give a column's header, or its position from 1")


class LogMap(Section):
    device_id: Text | None = None
    device_column: Text | None = None
    time: Annotated[list[Text], BeforeValidator(_listed)] = Field(default=[])
    time_format: Text | None = None
    timezone: str | None = None
    starts_in_repeated_hour: Literal["first", "second"] | None = None
    separator: Annotated[str, Field(pattern=r'^[^"\r\n]$')] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8-sig"
    missing: Markers = Field(default=[])
    columns: dict[str, Annotated[Column, BeforeValidator(_as_table)]] = Field(default={})

    @cached_property
    def zone(self) -> tzinfo | None:
        return _read_zone(self.timezone) if self.timezone else None

    @field_validator("timezone")
    @classmethod
    def _check_zone(cls, written: str) -> str:
        try:
            _read_zone(written)
        except (KeyError, ValueError, OSError):
            raise ValueError(f'{written!r} is not a time zone such as "Europe/Berlin" or "+01:00"') from None
        return written

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, written: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), written)
        except LookupError:
            raise ValueError(f'{written!r} is not an encoding such as "cp1252" or "utf-16"') from None
        return written

    @field_validator("time_format")
    @classmethod
    def _check_time_format(cls, written: str) -> str:
        if written == SPREADSHEET_DAYS:
            return written
        afternoon = datetime(2024, 3, 13, 15, tzinfo=UTC)
        try:
            read = datetime.strptime(afternoon.strftime(written), written)
        except (ValueError, re.error) as error:
            raise ValueError(f"{written!r} is not a strptime format: {error}") from None
        if read.date() != afternoon.date():
            raise ValueError(f'{written!r} lacks the year, month or day; it should be like "%d.%m.%Y %H:%M:%S"')
        if read.hour not in (0, afternoon.hour):
            raise ValueError(f"{written!r} has the 12-hour %I without %p")
        if "%p" in written and "%H" in written:
            raise ValueError(f"{written!r} would ignore AM and PM: write %I for %H")
        return written

    @field_validator("columns")
    @classmethod
    def _check_variables(cls, columns: dict[str, Column]) -> dict[str, Column]:
        named: dict[str, Column] = {}
        for written, column in columns.items():
            name = written.upper() if written.upper() in VARIABLES else written
            if name.upper() in COMPUTED:
                raise ValueError(f"{written} is computed from all three phases, which are R, S and T; phase A is _R")
            if written.lower() in cls.model_fields:
                raise ValueError(f"{written} is a setting: move it above [columns]")
            if named.setdefault(name, column) is not column:
                raise ValueError(f"{name} is listed twice")
        return named

    @model_validator(mode="after")
    def _check_device(self) -> "LogMap":
        if self.device_id and self.device_column:
            raise ValueError("give device_id or device_column, not both")
        return self


def _read_zone(written: str) -> tzinfo:
    offset = datetime.strptime(written, "%z").tzinfo if written.startswith(("+", "-")) else None
    return offset or ZoneInfo(written)


def load_map(path: Path | None) -> LogMap:
    try:
        return LogMap.model_validate(read_toml(path) if path else {})
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)[0]}") from None
