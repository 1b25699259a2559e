"""A private set of real servers, and an empty start on them for each run."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import redis

from benchmarks.report import await_true, progress
from benchmarks.usage import Processes
from cinga.deployment import Deployment
from cinga.runtime.pipeline import RunOptions
from infra.servers import Servers
from pipeline.contracts.stages import TOPICS

PARTITIONS = RunOptions.partitions


class Arena:
    def __init__(self, servers: Servers, folder: Path) -> None:
        self.folder = folder
        self.processes: Processes = {each.name: process for each in servers.all if (process := each.process())}
        self._servers = servers
        self._events_before: Counter[str] = Counter()

    def fresh(self) -> Deployment:
        """No row, no key and no message is left from the run before."""
        servers = self._servers
        database = servers.postgres.fresh_database("bench")
        self._deployment = Deployment(
            self.folder / "data", None, servers.kafka.address, servers.redis.address, database
        )
        self._deployment.check_servers(PARTITIONS)
        with redis.Redis.from_url(servers.redis.address) as client:
            client.flushall()
        self._events_before = self._log_ends()
        with closing(self._deployment.open_bus()) as bus:
            bus.empty(TOPICS)
        return self._deployment

    def events(self) -> dict[str, int]:
        """By topic, how many were published in this run."""
        return dict(self._log_ends() - self._events_before)

    def _log_ends(self) -> Counter[str]:
        ends: Counter[str] = Counter()
        with closing(self._deployment.open_bus()) as bus:
            # A new broker takes a while to make its table of offsets.
            for (topic, _), offsets in await_true(lambda: bus.offsets("bench", TOPICS), "Kafka's offsets").items():
                ends[topic] += offsets.end
        return ends


@contextmanager
def real_servers() -> Iterator[Arena]:
    """Raises `InfraError` if one of them is not installed."""
    with tempfile.TemporaryDirectory(prefix="cinga-bench-") as scratch:
        Path(scratch).chmod(0o755)  # PostgreSQL may run as another user
        servers = Servers(Path(scratch, "servers"))
        try:
            progress("starting Kafka, Redis and PostgreSQL")
            servers.up()
            yield Arena(servers, Path(scratch))
        finally:
            servers.down()
