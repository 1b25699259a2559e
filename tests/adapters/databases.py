"""A table with every column type, and a way to open one database several times."""

from contextlib import ExitStack, closing, contextmanager

from pipeline.sql.postgres import PostgresDatabase
from pipeline.sql.sqlite import SqliteDatabase
from pipeline.sql.table import Table
from tests.adapters.servers import fresh_database

SAMPLES = Table(
    "samples",
    {"device_id": "text", "turn": "integer", "value": "real", "note": "text", "data": "json", "raw": "blob"},
    key=("device_id", "turn"),
)


def sample(device_id, turn, value=None, note=None):
    return (device_id, turn, value, note, None, None)


@contextmanager
def opener(path=None):
    """Yields a function that connects: to the SQLite file, or without one to a fresh PostgreSQL database."""
    with ExitStack() as stack:
        kind, place = (SqliteDatabase, path) if path else (PostgresDatabase, stack.enter_context(fresh_database()))
        yield lambda: stack.enter_context(closing(kind(place, 1_000)))


def with_samples(db, rows=()):
    with db.write() as tx:
        tx.create(SAMPLES)
        tx.insert(SAMPLES, rows)
    return db


def stored(db, columns="*"):
    with db.read() as tx:
        return tx.query(f"SELECT {columns} FROM samples ORDER BY device_id, turn")
