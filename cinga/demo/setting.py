"""What the tour starts from: short timers, and a day of history."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from cinga.data_folder import locked
from cinga.deployment import Deployment
from cinga.settings import apply_settings
from pipeline.config.file import parse_config
from pipeline.config.versions import ConfigVersions
from pipeline.sql.sqlite import SqliteDatabase
from pipeline.times import SECOND_US
from simulator.clocks import SkippingClock
from simulator.fleet.model import Fleet, MeterFault
from simulator.local import LocalPipeline

DEVICES = 5
SEED = 1

_TIMERS = {"backoff_sec": [0.5, 1, 2], "stale_timeout_sec": 4}
_HOUR_US = 3600 * SECOND_US
_STEP_US = 120 * SECOND_US


def prepare(data_dir: Path) -> tuple[Deployment, int]:
    """Returns the deployment, and how many readings of history have gone through the services."""
    deployment, clock = Deployment(data_dir), SkippingClock()
    now_us = clock.now_us()
    sag = MeterFault("sag", 0, now_us - 7 * _HOUR_US, now_us - 7 * _HOUR_US + 10 * _STEP_US)  # so that an alarm shows
    fleet = Fleet(DEVICES, SEED, faults=[sag])
    with locked(deployment.data_dir), closing(deployment.open_db(create=True)) as db:
        assert isinstance(db, SqliteDatabase)
        apply_settings(deployment, db, fleet.settings())
        stored = ConfigVersions(db).newest()  # a folder that has been used keeps its settings
        config = parse_config({"observer": _TIMERS, "defaults": stored.defaults, "devices": stored.devices})
        first_us = (now_us - 24 * _HOUR_US) // _STEP_US * _STEP_US
        packets = fleet.packets(list(range(first_us, now_us, _STEP_US)))
        with closing(LocalPipeline(db, config, clock)) as pipeline, db.grouped():
            pipeline.accept(pipeline.parse(packets))
            pipeline.drain()
    return replace(deployment, config_source=config), len(packets)
