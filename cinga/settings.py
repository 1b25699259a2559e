"""Brings the metering settings in SQL up to date with what a command was given.

Without --config the stored settings stay: a forgotten option must not turn every CT ratio into 1.
"""

from collections.abc import Collection, Mapping

import click

from cinga.deployment import Deployment
from pipeline.config.metering import Metering, Written
from pipeline.config.versions import ConfigVersions, register
from pipeline.errors import InputError
from pipeline.ledger.tally import read_tally
from pipeline.ports import Database
from pipeline.times import SystemClock


def apply_settings(deployment: Deployment, db: Database, fleet: Mapping[str, Written] | None = None) -> int:
    """For commands that start the pipeline: --config is the whole of the settings. Returns their version."""
    stored = ConfigVersions(db).newest()
    given = deployment.config.metering if deployment.config_source else stored
    return _store(db, Metering(given.defaults, given.devices, {**stored.simulated, **(fleet or {})}))


def amend_settings(deployment: Deployment, db: Database, replaced: Collection[str] = ()) -> int:
    """For commands that work on some readings. Returns the settings' version."""
    stored = ConfigVersions(db).newest()
    version = _store(db, amended(deployment, stored, replaced))
    # Both as read back from SQL, where a time of the file has become text.
    before, after = stored.defaults, ConfigVersions(db).get(version).defaults
    changed = sorted(key for key in {*before, *after} if before.get(key) != after.get(key))
    if changed and _has_readings(db):
        click.echo(f"From now on every device has the [defaults] of --config. Changed: {', '.join(changed)}", err=True)
    return version


def amended(deployment: Deployment, stored: Metering, replaced: Collection[str] = ()) -> Metering:
    """A table that --config leaves out stays as it is stored, since its devices may be reporting just now.

    The devices in `replaced` are to have the file's settings alone.
    """
    if not deployment.config_source:
        return stored
    given = deployment.config
    tables = {device_id: table for device_id, table in stored.devices.items() if device_id not in replaced}
    tables |= given.devices
    if "defaults" in given.model_fields_set:
        return Metering(given.defaults, tables, stored.simulated)
    kept, alone = (Metering(defaults, tables, stored.simulated) for defaults in (stored.defaults, {}))
    for device_id in replaced:
        for key in stored.defaults:
            if getattr(kept.for_device(device_id), key) != getattr(alone.for_device(device_id), key):
                raise InputError(
                    f"--config has no [defaults], and the stored one sets {key} for {device_id}:"
                    f" give {key} in that device's table, or add the [defaults] that every device is to have"
                )
    return kept


def _has_readings(db: Database) -> bool:
    with db.read() as tx:
        return read_tally(tx).accepted > 0


def _store(db: Database, metering: Metering) -> int:
    metering.check()
    return register(db, metering, SystemClock().now_us())
