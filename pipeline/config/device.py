"""One device's metering settings: `[defaults]` with its `[devices."ID"]` table laid over them."""

from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from pipeline.catalogue import REGISTERS, VARIABLES, Ratio
from pipeline.config.rules import RuleBook, RuleSettings, build_rules
from pipeline.config.section import Section
from pipeline.formulas import Formulas, compile_formulas
from pipeline.times import to_us


def _parse_ratio(written: Any) -> Any:
    if isinstance(written, str) and "/" in written:
        try:
            primary, secondary = map(float, written.split("/"))
            return primary / secondary
        except (ValueError, ZeroDivisionError):
            raise ValueError(f'{written!r} is not a ratio such as 20 or "100/5"') from None
    return written


def _parse_start(written: Any) -> date:
    """pydantic alone would read 2026 or 20260601 as Unix seconds, and so apply the change to all of history."""
    try:
        return written if isinstance(written, date) else datetime.fromisoformat(written)
    except (TypeError, ValueError):
        raise ValueError(f"{written} is not a time such as 2026-06-01T00:00:00Z") from None


def _check_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f'{name!r} is not a time zone such as "Europe/Istanbul"') from None
    return name


def _check_adjustable(adjustments: dict[str, float]) -> dict[str, float]:
    for name in adjustments:
        if name in REGISTERS:
            raise ValueError(f"{name} is a register and cannot be scaled")
        if name not in VARIABLES and name.upper() in VARIABLES:
            raise ValueError(f"{name} is spelled {name.upper()}")
    return adjustments


TransformerRatio = Annotated[float, BeforeValidator(_parse_ratio), Field(gt=0, le=1e9, strict=True)]
Positive = Annotated[float, Field(gt=0, le=1e18, strict=True)]
ZoneName = Annotated[str, AfterValidator(_check_zone)]
Adjustments = Annotated[dict[str, Annotated[float, Field(ge=-1e12, le=1e12)]], AfterValidator(_check_adjustable)]


class Change(Section):
    """From this device time on, the keys that it names have new values."""

    start: Annotated[datetime, BeforeValidator(_parse_start)] = Field(alias="from")
    ct_ratio: TransformerRatio | None = None
    vt_ratio: TransformerRatio | None = None
    gain: Adjustments = {}
    offset: Adjustments = {}


@dataclass(frozen=True)
class Calibration:
    """The ratios, gains and offsets in force at one time."""

    ct_ratio: float
    vt_ratio: float
    gain: dict[str, float]
    offset: dict[str, float]

    @cached_property
    def terms(self) -> dict[str, tuple[float, float, float]]:
        """Gain, offset and ratio of each variable that has anything but the identity applied."""
        terms = {
            name: (self.gain.get(name, 1.0), self.offset.get(name, 0.0), self._ratio(name))
            for name in (*VARIABLES, *self.gain, *self.offset)
        }
        return {name: term for name, term in terms.items() if term != (1, 0, 1)}

    def _ratio(self, name: str) -> float:
        ratio = VARIABLES[name].ratio if name in VARIABLES else Ratio.NONE
        return (self.ct_ratio if Ratio.CT in ratio else 1.0) * (self.vt_ratio if Ratio.VT in ratio else 1.0)


def _formulas_of(keys: dict[str, Any]) -> Formulas:
    return compile_formulas(tuple(keys["formulas"].items()), tuple(keys.get("variables", ())))


def _rules_of(keys: dict[str, Any]) -> RuleBook:
    known = {*VARIABLES, *keys["variables"], *_formulas_of(keys).names}
    return build_rules(keys["rules"], keys["nominal_voltage"], keys["nominal_frequency"], known)


class DeviceSettings(Section):
    ct_ratio: TransformerRatio = 1
    vt_ratio: TransformerRatio = 1
    gain: Adjustments = {}
    offset: Adjustments = {}
    changes: list[Change] = []
    timezone: ZoneName = "UTC"
    max_power_w: Positive = 10e6
    counter_modulus: Positive | None = None  # in the counter's raw values
    silence_sec: Annotated[Positive, Field(le=1e8)] = 600
    nominal_voltage: Positive = 230  # phase to neutral, on the primary side
    nominal_frequency: Annotated[Positive, Field(ge=10)] = 50
    variables: list[str] = []  # what the device sends beyond the catalogue
    formulas: dict[str, str] = {}
    rules: dict[str, RuleSettings] = {}

    @field_validator("formulas")
    @classmethod
    def _check_formulas(cls, formulas: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        _formulas_of(info.data | {"formulas": formulas})
        return formulas

    @field_validator("rules")
    @classmethod
    def _check_rules(cls, rules: dict[str, RuleSettings], info: ValidationInfo) -> dict[str, RuleSettings]:
        if info.data.keys() >= {"nominal_voltage", "nominal_frequency", "variables", "formulas"}:
            _rules_of(info.data | {"rules": rules})
        return rules

    @cached_property
    def compiled_formulas(self) -> Formulas:
        return _formulas_of(vars(self))

    @cached_property
    def rule_book(self) -> RuleBook:
        return _rules_of(vars(self))

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def calibration_at(self, device_time_us: int) -> Calibration:
        first, later = self._calibrations
        for start_us, calibration in later:
            if start_us <= device_time_us:
                return calibration
        return first

    @cached_property
    def _calibrations(self) -> tuple[Calibration, list[tuple[int, Calibration]]]:
        """The first calibration, and those that follow it, newest first."""
        first = current = Calibration(self.ct_ratio, self.vt_ratio, self.gain, self.offset)
        later = []
        for change in sorted(self.changes, key=self._start_us):
            current = Calibration(
                change.ct_ratio or current.ct_ratio,
                change.vt_ratio or current.vt_ratio,
                current.gain | change.gain,
                current.offset | change.offset,
            )
            later.append((self._start_us(change), current))
        return first, later[::-1]

    def _start_us(self, change: Change) -> int:
        return to_us(change.start, self.zone)
