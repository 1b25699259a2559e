"""Brings the metering settings in SQL up to date with what a command was given."""

from collections.abc import Mapping
from typing import Any

from cinga.deployment import Deployment
from pipeline.config.metering import Metering, overlay
from pipeline.config.versions import ConfigVersions, register
from pipeline.ports import Database
from pipeline.times import SystemClock


def apply_settings(deployment: Deployment, db: Database, fleet: Mapping[str, Mapping[str, Any]] | None = None) -> int:
    """Store the settings that runs use from now on, and return their version.

    Without --config the stored settings stay: a forgotten option must not turn every CT ratio into 1. Simulated
    devices bring their own ratios, which the user's tables override.
    """
    given = deployment.config.metering if deployment.config_source else ConfigVersions(db).newest()
    metering = Metering(given.defaults, overlay(fleet or {}, given.devices))
    metering.check()
    return register(db, metering, SystemClock().now_us())
