"""What the supervisor tells its children. It travels in the environment, since arguments show in `ps`."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from cinga.deployment import Deployment

_VARIABLE = "CINGA_LAUNCH"


@dataclass
class Launch:
    data_dir: str
    kafka: str
    redis: str
    db: str | None
    embedded_kafka: bool
    settings: dict[str, Any]  # the configuration as it was at the start, less the metering, which is in SQL
    ingest_url: str
    ingest_descriptor: int
    console_descriptor: int
    token: str | None
    record: str | None
    devices: int
    interval_sec: float
    seed: int
    stand_ins: list[str] = field(default_factory=list)

    def environment(self) -> dict[str, str]:
        # One thread for numpy's linear algebra, which nothing here uses and which would start one for each core.
        return {**os.environ, _VARIABLE: orjson.dumps(self).decode(), "OPENBLAS_NUM_THREADS": "1"}

    @classmethod
    def received(cls) -> "Launch":
        return cls(**orjson.loads(os.environ[_VARIABLE]))

    def deployment(self) -> Deployment:
        from pipeline.config.file import parse_config

        config = parse_config(self.settings)
        return Deployment(Path(self.data_dir), config, self.kafka, self.redis, self.db, self.embedded_kafka)
