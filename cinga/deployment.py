"""Where one pipeline's data and servers are, and how to reach them.

The heavy clients are imported where they are used, so that `cinga status` stays quick.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from cinga.data_folder import Running, announced
from cinga.secrets import redact
from cinga.text import require_utf8
from pipeline.contracts.stages import TOPICS
from pipeline.errors import InputError, Outage
from pipeline.ports import Database, Ports
from pipeline.times import SystemClock

if TYPE_CHECKING:
    from pipeline.buffers.redis import RedisBuffers
    from pipeline.bus.kafka import KafkaBus
    from pipeline.config.file import Config

_SQLITE_SCHEME = "sqlite:///"


@dataclass(frozen=True)
class Deployment:
    data_dir: Path
    config_source: "Path | Config | None" = None
    kafka: str | None = None
    redis: str | None = None
    db: str | None = None
    embedded_kafka: bool = False

    @cached_property
    def config(self) -> "Config":
        from pipeline.config.file import Config, load_config

        source = self.config_source
        return source if isinstance(source, Config) else load_config(source)

    @property
    def sqlite_path(self) -> Path | None:
        if not self.db:
            return self.data_dir / "cinga.db"
        return Path(self.db.removeprefix(_SQLITE_SCHEME)) if self.db.startswith(_SQLITE_SCHEME) else None

    def running(self) -> Running | None:
        """The pipeline that `cinga run` is running on this data folder, if there is one."""
        return announced(self.data_dir)

    def attached(self) -> "Deployment":
        """With the running pipeline's servers, wherever no option names another."""
        running = self.running()
        if running is None:
            return self
        kafka = self.kafka or running.kafka
        embedded = running.embedded_kafka and kafka == running.kafka
        redis, db = self.redis or running.redis, self.db or running.db
        return replace(self, kafka=kafka, redis=redis, db=db, embedded_kafka=embedded)

    def open_db(self, *, create: bool = False) -> Database:
        if not self.db and (attached := self.attached()).db:
            return attached.open_db()
        now_us, path = SystemClock().now_us(), self.sqlite_path
        if path is not None:
            from pipeline.sql.sqlite import SqliteDatabase

            require_utf8(path, "the data folder's path")
            if create:
                with suppress(OSError):  # opening the database then names the cause
                    path.parent.mkdir(parents=True, exist_ok=True)
            elif not path.exists():
                raise InputError(f"there is no data in {path.parent}: start with `cinga run`, or pass --data-dir")
            return SqliteDatabase(path, now_us)
        if not str(self.db).startswith(("postgresql://", "postgres://")):
            raise InputError(f"--db {redact(str(self.db))} must start with postgresql:// or {_SQLITE_SCHEME}")
        from pipeline.sql.postgres import PostgresDatabase

        return PostgresDatabase(str(self.db), now_us)

    def open_bus(self, *, with_headers: bool = False) -> "KafkaBus":
        from pipeline.bus.kafka import KafkaBus

        if not self.kafka:
            raise InputError("no pipeline is running on this data folder, so --kafka is needed")
        options = {} if self.embedded_kafka else self.config.kafka
        return KafkaBus(self.kafka, options=options, with_headers=with_headers)

    def open_buffers(self) -> "RedisBuffers":
        from pipeline.buffers.redis import RedisBuffers

        if not self.redis:
            raise InputError("no pipeline is running on this data folder, so --redis is needed")
        return RedisBuffers(self.redis)

    def open_ports(self) -> Ports:
        return Ports(self.open_bus(), self.open_buffers(), self.open_db(), SystemClock())

    def check_servers(self, partitions: int) -> None:
        """Fail now, with one line, if Redis or Kafka cannot be used; and create the topics."""
        with closing(self.open_buffers()) as buffers, closing(self.open_bus()) as bus:
            buffers.ping()
            bus.prepare(TOPICS, partitions)


@contextmanager
def reachable() -> Iterator[None]:
    """At start-up, a server that is away is most likely a wrong address: say so, rather than wait for it."""
    try:
        yield
    except Outage as outage:
        raise InputError(f"cannot reach {outage}") from None
