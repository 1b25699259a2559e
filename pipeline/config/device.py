"""One device's metering settings: `[defaults]` with its `[devices."ID"]` table laid over them."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from pipeline.catalogue import REGISTERS, VARIABLES, Ratio
from pipeline.times import to_us


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _parse_ratio(written: Any) -> Any:
    if isinstance(written, str) and "/" in written:
        try:
            primary, secondary = map(float, written.split("/"))
            return primary / secondary
        except (ValueError, ZeroDivisionError):
            raise ValueError(f'{written!r} is not a ratio such as 20 or "100/5"') from None
    return written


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
ZoneName = Annotated[str, AfterValidator(_check_zone)]
Adjustments = Annotated[dict[str, Annotated[float, Field(ge=-1e12, le=1e12)]], AfterValidator(_check_adjustable)]


class Change(Section):
    """From this device time on, the keys that it names have new values."""

    start: datetime = Field(alias="from")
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


class DeviceSettings(Section):
    ct_ratio: TransformerRatio = 1
    vt_ratio: TransformerRatio = 1
    gain: Adjustments = {}
    offset: Adjustments = {}
    changes: list[Change] = []
    timezone: ZoneName = "UTC"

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
        return to_us(change.start if change.start.tzinfo else change.start.replace(tzinfo=self.zone))
