"""SQLite through apsw, which bundles a current SQLite and is safe for several writing processes."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import apsw

from pipeline.errors import InputError, Outage
from pipeline.ports import Row
from pipeline.sql.migrations import MIGRATIONS, migrate, stored_version
from pipeline.sql.statements import create_statements, replace_on_conflict
from pipeline.sql.table import ColumnType, Table

_TYPES: dict[ColumnType, str] = {"integer": "INTEGER", "real": "REAL", "text": "TEXT", "json": "TEXT", "blob": "BLOB"}
_OUTAGES = (apsw.BusyError, apsw.LockedError, apsw.FullError, apsw.IOError, apsw.NoMemError, apsw.CantOpenError,
            apsw.ReadOnlyError, apsw.ProtocolError)  # fmt: skip
_LOCK_POLL_SEC = 0.001
_LOCK_POLLS = 4000


def _wait_for_lock(polls: int) -> bool:
    # SQLite's own handler backs off to 100 ms, and a writer that has waited long would keep losing its turn.
    time.sleep(_LOCK_POLL_SEC)
    return polls < _LOCK_POLLS


@cache
def _insert(table: Table, replace: bool) -> str:
    marks = ", ".join("?" * len(table.columns))
    conflict = replace_on_conflict(table) if replace else ""
    return f"INSERT INTO {table.name} ({', '.join(table.columns)}) VALUES ({marks}) {conflict}"


class SqliteTransaction:
    """Reusable: entering it begins, and leaving it commits or rolls back."""

    def __init__(self, connection: apsw.Connection, begin: str, commit: str, rollback: str) -> None:
        self._connection = connection
        self._cursor = connection.cursor()
        self._begin, self._commit, self._rollback = begin, commit, rollback

    def __enter__(self) -> "SqliteTransaction":
        try:
            self._cursor.execute(self._begin)
        except _OUTAGES as error:
            raise Outage(f"SQLite: {error}") from error
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is None:
            try:
                self._cursor.execute(self._commit)
                return
            except _OUTAGES as failure:
                error = failure
        self._cursor.close(force=True)
        self._cursor = self._connection.cursor()
        if self._connection.in_transaction:
            self._cursor.execute(self._rollback)
        if isinstance(error, _OUTAGES):
            raise Outage(f"SQLite: {error}") from error

    def query(self, sql: str, *parameters: Any) -> list[Row]:
        # A write transaction has locked the whole database already.
        return self._cursor.execute(sql.removesuffix(" FOR UPDATE"), parameters).fetchall()

    def stream(self, sql: str, *parameters: Any) -> Iterator[Row]:
        return self._connection.execute(sql, parameters)

    def query_each(self, sql: str, parameters: Sequence[Row]) -> list[Row]:
        return self._cursor.executemany(sql.removesuffix(" FOR UPDATE"), parameters).fetchall() if parameters else []

    def execute(self, sql: str, *parameters: Any) -> None:
        self._cursor.execute(sql, parameters)

    def execute_each(self, sql: str, parameters: Sequence[Row]) -> None:
        if parameters:
            self._cursor.executemany(sql, parameters)

    def insert(self, table: Table, rows: Sequence[Row]) -> None:
        if rows:
            self._cursor.executemany(_insert(table, False), rows)

    def upsert(self, table: Table, rows: Sequence[Row]) -> None:
        if rows:
            self._cursor.executemany(_insert(table, True), rows)

    def create(self, table: Table) -> None:
        keyed_by_rowid = [table.columns[name] for name in table.key] == ["integer"]
        # A table without rowids is its own index, but spills rows of over a kilobyte into pages of their own.
        narrow = not {"json", "blob"} & set(table.columns.values())
        for statement in create_statements(table, _TYPES, "WITHOUT ROWID" if narrow and not keyed_by_rowid else ""):
            self.execute(statement)

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_schema WHERE name = ?", name))


class SqliteDatabase:
    def __init__(self, path: Path | None, now_us: int) -> None:
        """Open or create the file; None is a database in memory."""
        try:
            self._connection = apsw.Connection(str(path or ":memory:"), statementcachesize=256)
            self._connection.set_busy_handler(_wait_for_lock)
            for pragma in ("journal_mode = WAL", "synchronous = FULL", "wal_autocheckpoint = 10000",
                           "journal_size_limit = 67108864", "cache_size = -16000", "temp_store = MEMORY"):  # fmt: skip
                self._connection.execute(f"PRAGMA {pragma}").fetchall()
        except apsw.BusyError as error:
            raise Outage(f"SQLite: {error}") from error
        except apsw.Error as error:
            raise InputError(f"cannot open the database {path}: {error}") from error
        self._writing = SqliteTransaction(self._connection, "BEGIN IMMEDIATE", "COMMIT", "ROLLBACK")
        self._reading = SqliteTransaction(self._connection, "BEGIN", "COMMIT", "ROLLBACK")
        with self.read() as tx:
            current = stored_version(tx) == len(MIGRATIONS)
        if not current:
            with self.write() as tx:
                migrate(tx, now_us)

    def write(self) -> SqliteTransaction:
        return self._writing

    def read(self) -> SqliteTransaction:
        return self._reading

    @contextmanager
    def grouped(self) -> Iterator[None]:
        """Commit all the transactions inside as one, for work that can start again from its source."""
        outer = self._writing, self._reading
        with self._writing:
            self._writing = SqliteTransaction(
                self._connection, "SAVEPOINT work", "RELEASE work", "ROLLBACK TO work; RELEASE work"
            )
            self._reading = SqliteTransaction(self._connection, "", "", "")  # the outer one is its snapshot
            try:
                yield
            finally:
                self._writing, self._reading = outer

    def save_as(self, path: Path) -> None:
        """Copy the database to a new file."""
        self._connection.execute("VACUUM INTO ?", (str(path),))

    def close(self) -> None:
        self._connection.close()
