"""A live scenario on outside servers, which may hold a user's data."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

from cinga.deployment import Deployment, reachable
from cinga.waiting import poll
from pipeline.bus.kafka_admin import KafkaAdmin
from pipeline.bus.kafka_clients import KafkaClients
from pipeline.contracts.stages import SERVICE_NAMES, TOPICS, group_of
from pipeline.errors import InputError, Outage
from pipeline.ports import Transaction
from pipeline.sql.schema import TABLES
from pipeline.sql.sqlite import SqliteDatabase
from pipeline.times import SystemClock

_GROUPS = {group_of(service) for service in SERVICE_NAMES}
_SESSION_END_SEC = 15  # a worker that was killed just now stays in its group for a session of 10 s


@contextmanager
def borrowed(deployment: Deployment) -> Iterator[Deployment]:
    """No pipeline may be using Kafka or Redis, and PostgreSQL lends a new schema."""
    with ExitStack() as exits:
        with reachable():
            if deployment.kafka:
                _require_unused_kafka(deployment.kafka, deployment.config.kafka)
            if deployment.redis:
                exits.enter_context(_unused_redis(deployment))
            if deployment.db:
                deployment = exits.enter_context(_own_schema(deployment))
        yield deployment


def copy_into_folder(tx: Transaction, deployment: Deployment) -> None:
    """So that `trace` and `export` work on the data folder, as after any other scenario."""
    path = Deployment(deployment.data_dir).sqlite_path
    with closing(SqliteDatabase(path, SystemClock().now_us())) as copy, copy.write() as into:
        for table in TABLES:
            into.upsert(table, tx.query(f"SELECT {', '.join(table.columns)} FROM {table.name}"))


def _require_unused_kafka(servers: str, options: Mapping[str, Any]) -> None:
    admin = KafkaAdmin(KafkaClients(servers, options))

    def has_no_members() -> bool:
        return admin.groups_in_use().isdisjoint(_GROUPS)

    if admin.is_embedded():  # it cannot tell who reads a topic
        is_unused = admin.topics().isdisjoint(TOPICS)
    else:
        is_unused = poll(has_no_members, _SESSION_END_SEC, every_sec=0.5) or has_no_members()
    if not is_unused:
        raise InputError("another pipeline uses the Kafka of --kafka, and a scenario would take its messages: stop it")


@contextmanager
def _unused_redis(deployment: Deployment) -> Iterator[None]:
    with closing(deployment.open_buffers()) as buffers:
        if buffers.device_ids():
            raise InputError("the Redis of --redis holds a pipeline's buffers: give a database number that is free")
        try:
            yield
        finally:
            with suppress(Outage):
                buffers.flush()


@contextmanager
def _own_schema(deployment: Deployment) -> Iterator[Deployment]:
    from pipeline.sql.postgres import run_alone

    url, schema = str(deployment.db), f"cinga_scenario_{uuid.uuid4().hex[:12]}"
    if not url.startswith(("postgresql://", "postgres://")):
        raise InputError("with --live, --db must start with postgresql://; SQLite is in the scenario's data folder")
    run_alone(url, f"CREATE SCHEMA {schema}")
    try:
        yield replace(deployment, db=f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D{schema}")
    finally:
        with suppress(Outage):
            run_alone(url, f"DROP SCHEMA {schema} CASCADE")
