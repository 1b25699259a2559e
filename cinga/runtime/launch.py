"""What the supervisor tells its children. It travels in the environment, since arguments show in `ps`."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from cinga.data_folder import Running
from cinga.deployment import Deployment

_VARIABLE = "CINGA_LAUNCH"


@dataclass
class Launch:
    data_dir: str
    running: Running
    settings: dict[str, Any]  # the configuration as it was at the start, less the metering, which is in SQL
    ingest_descriptor: int
    console_descriptor: int
    record: str | None
    devices: int
    interval_sec: float
    seed: int
    stand_ins: list[str]

    def environment(self) -> dict[str, str]:
        # One thread for numpy's linear algebra, which nothing here uses and which would start one for each core.
        return {**os.environ, _VARIABLE: orjson.dumps(self).decode(), "OPENBLAS_NUM_THREADS": "1"}

    @classmethod
    def received(cls) -> "Launch":
        written = orjson.loads(os.environ[_VARIABLE])
        return cls(**written | {"running": Running(**written["running"])})

    def deployment(self) -> Deployment:
        from pipeline.config.file import parse_config

        config, running = parse_config(self.settings), self.running
        return Deployment(Path(self.data_dir), config, running.kafka, running.redis, running.db, running.embedded_kafka)
