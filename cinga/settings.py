"""Brings the metering settings in SQL up to date with what a command was given.

Without --config the stored settings stay: a forgotten option must not turn every CT ratio into 1.
"""

from collections.abc import Collection, Mapping

from cinga.deployment import Deployment
from pipeline.config.metering import Metering, Written
from pipeline.config.versions import ConfigVersions, register
from pipeline.ports import Database
from pipeline.times import SystemClock


def apply_settings(deployment: Deployment, db: Database, fleet: Mapping[str, Written] | None = None) -> int:
    """For commands that start the pipeline: --config is the whole of the settings. Returns their version."""
    stored = ConfigVersions(db).newest()
    given = deployment.config.metering if deployment.config_source else stored
    return _store(db, Metering(given.defaults, given.devices, {**stored.simulated, **(fleet or {})}))


def amend_settings(deployment: Deployment, db: Database, replaced: Collection[str] = ()) -> int:
    """For commands that work on some readings. Returns the settings' version."""
    return _store(db, amended(deployment, ConfigVersions(db).newest(), replaced))


def amended(deployment: Deployment, stored: Metering, replaced: Collection[str] = ()) -> Metering:
    """A table that --config leaves out stays as it is stored, since its devices may be reporting just now.

    The devices in `replaced` are to have the file's settings alone, so their tables and `[defaults]` do not stay.
    """
    if not deployment.config_source:
        return stored
    given = deployment.config
    defaults = given.defaults if replaced or "defaults" in given.model_fields_set else stored.defaults
    kept = {device_id: table for device_id, table in stored.devices.items() if device_id not in replaced}
    return Metering(defaults, {**kept, **given.devices}, stored.simulated)


def _store(db: Database, metering: Metering) -> int:
    metering.check()
    return register(db, metering, SystemClock().now_us())
