"""The settings that decide a reading's values. They are versioned in SQL, and each run is pinned to a version."""

from collections.abc import Mapping
from typing import Any

import orjson
from pydantic import ValidationError

from pipeline.config.device import DeviceSettings
from pipeline.errors import InputError, describe

Written = Mapping[str, Any]  # a table as the user wrote it


def normal_device_id(written: str) -> str:
    return written.strip().upper()


def overlay(under: Written, over: Written) -> dict[str, Any]:
    """`over` wins, key by key, in nested tables too."""
    merged = dict(under)
    for key, value in over.items():
        nested = isinstance(value, Mapping) and isinstance(under.get(key), Mapping)
        merged[key] = overlay(under[key], value) if nested else value
    return merged


class Metering:
    """Three layers: `[defaults]`, the tables that simulated devices bring, and the user's `[devices]` on top.

    A device's settings are built when they are first needed.
    """

    def __init__(
        self,
        defaults: Written | None = None,
        devices: Mapping[str, Written] | None = None,
        simulated: Mapping[str, Written] | None = None,
    ) -> None:
        self.defaults = defaults or {}
        self.devices = devices or {}
        self.simulated = simulated or {}
        self._by_text: dict[bytes, DeviceSettings] = {}  # large fleets have few distinct tables
        self._by_device: dict[str, DeviceSettings] = {}
        self._default = self._build({}, "defaults")

    def for_device(self, device_id: str) -> DeviceSettings:
        settings = self._by_device.get(device_id)
        if settings is not None:
            return settings
        if device_id not in self.devices and device_id not in self.simulated:
            return self._default
        written = overlay(self.simulated.get(device_id, {}), self.devices.get(device_id, {}))
        settings = self._by_device[device_id] = self._build(written, f'devices."{device_id}"')
        return settings

    def check(self) -> None:
        """Raise an `InputError` for the first mistake in any device's table."""
        for device_id in self.devices:
            self.for_device(device_id)

    def to_json(self) -> str:
        layers = {"defaults": self.defaults, "devices": self.devices, "simulated": self.simulated}
        return orjson.dumps(layers, option=orjson.OPT_SORT_KEYS).decode()

    @classmethod
    def from_json(cls, text: str) -> "Metering":
        return cls(**orjson.loads(text))

    def _build(self, written: Written, where: str) -> DeviceSettings:
        text = orjson.dumps(written)
        if text not in self._by_text:
            try:
                self._by_text[text] = DeviceSettings.model_validate(overlay(self.defaults, written))
            except ValidationError as error:
                raise InputError(f"{where}.{describe(error)[0]}") from None
        return self._by_text[text]
