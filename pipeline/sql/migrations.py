"""The schema's versions. Opening a database brings it up to date, and a newer one is refused."""

from collections.abc import Callable
from typing import Protocol

from pipeline.errors import InputError
from pipeline.ports import Database, Transaction
from pipeline.sql.schema import SETBACKS, TABLES, TALLY
from pipeline.sql.table import Table


class SchemaTransaction(Transaction, Protocol):
    def create(self, table: Table) -> None:
        """Create the table and its indexes."""

    def has_table(self, name: str) -> bool: ...


_VERSIONS = Table("schema_versions", {"version": "integer", "applied_us": "integer"}, key=("version",))


def _create_tables(tx: SchemaTransaction, now_us: int) -> None:
    for table in (_VERSIONS, *TABLES):
        tx.create(table)
    _open_ledger(tx, now_us)


def _open_ledger(tx: Transaction, now_us: int) -> None:
    # Run numbers start at the clock, so that a new ledger outranks what an older one left in Redis and Kafka.
    first = {"id": 1, "last_run": now_us}
    tx.insert(TALLY, [tuple(first.get(column, 0) for column in TALLY.columns)])


def _add_setbacks(tx: SchemaTransaction, now_us: int) -> None:
    """Version 2 has this table, and lets `window_devices.open_windows` end with a stretch of checkpoints."""
    if not tx.has_table(SETBACKS.name):
        tx.create(SETBACKS)


# Position n leads from version n to n + 1. The first makes today's tables, so a later one must skip what it finds done.
MIGRATIONS: list[Callable[[SchemaTransaction, int], None]] = [_create_tables, _add_setbacks]


def stored_version(tx: SchemaTransaction) -> int:
    version = tx.query("SELECT max(version) FROM schema_versions")[0][0] if tx.has_table(_VERSIONS.name) else 0
    if version > len(MIGRATIONS):
        raise InputError(
            f"the database has schema version {version}, and this Cinga knows only up to {len(MIGRATIONS)}: "
            "upgrade Cinga"
        )
    return int(version)


def migrate(tx: SchemaTransaction, now_us: int) -> None:
    """The caller's transaction must keep other migrations out."""
    for version in range(stored_version(tx), len(MIGRATIONS)):
        MIGRATIONS[version](tx, now_us)
        tx.insert(_VERSIONS, [(version + 1, now_us)])


def erase(db: Database, now_us: int) -> None:
    """Empty every table, for `--fresh`."""
    with db.write() as tx:
        for table in TABLES:
            tx.execute(f"DELETE FROM {table.name}")
        _open_ledger(tx, now_us)
