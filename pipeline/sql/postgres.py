"""PostgreSQL through psycopg, on the same SQL text as SQLite."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.types.numeric import Int8BinaryDumper, NumericBinaryLoader

from pipeline.errors import InputError, Outage
from pipeline.ports import Row
from pipeline.sql import postgres_batches as batches
from pipeline.sql.migrations import MIGRATIONS, migrate, stored_version
from pipeline.sql.postgres_watchdog import Watchdog
from pipeline.sql.statements import create_statements
from pipeline.sql.table import ColumnType, Table

_TEXT = 'text COLLATE "C"'  # sorts by bytes, as SQLite does
_TYPES: dict[ColumnType, str] = {"integer": "int8", "real": "float8", "text": _TEXT, "json": "text", "blob": "bytea"}
_UNCOMPRESSED = "WITH (toast_tuple_target = 8160)"  # compressing a 3 kB trace takes longer than all else that stores it
_CONNECTING = {
    "connect_timeout": 4,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "application_name": "cinga",
}
_SESSION = {
    "client_encoding": "UTF8",
    "synchronous_commit": "on",
    "lock_timeout": "4s",
    "idle_in_transaction_session_timeout": "10s",  # a frozen worker gives up its locks
    # Plan as SQLite does, with nested index look-ups. The hot tables go from empty to full far sooner than their
    # statistics do, and a plan that suits an empty table is quadratic on a full one.
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_material": "off",
    "plan_cache_mode": "force_generic_plan",
    "jit": "off",
}
_BEGIN_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED"
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0"
# Connection, deadlock, resources, shutdown, I/O, lock timeout; and a primary that has become a standby.
_OUTAGE_STATES = ("08", "40", "53", "57", "58", "55P03")
_READ_ONLY_STATE = "25006"
_MIGRATION_LOCK = int.from_bytes(b"cinga")
_STREAM_ROWS = 2000

Connection = psycopg.Connection[Row]


class _NumberLoader(NumericBinaryLoader):
    """sum() and avg() of integers are `numeric`, which SQLite returns as an int or a float."""

    def load(self, data: Buffer) -> Any:
        number = super().load(data)
        return int(number) if number.as_tuple().exponent == 0 else float(number)


class PostgresTransaction:
    def __init__(self, connection: Connection) -> None:
        self._cursor = psycopg.RawCursor(connection)
        self._streams = count()

    def query(self, sql: str, *parameters: Any) -> list[Row]:
        return self._run(batches.single_statement(sql), parameters).fetchall()

    def stream(self, sql: str, *parameters: Any) -> Iterator[Row]:
        name = f"stream_{next(self._streams)}"
        self._run(f"DECLARE {name} NO SCROLL CURSOR FOR {batches.single_statement(sql)}", parameters, prepare=False)
        return self._fetch(name)

    def query_each(self, sql: str, parameters: Sequence[Row]) -> list[Row]:
        return self._run_each(batches.query_each_statement, sql, parameters).fetchall() if parameters else []

    def execute(self, sql: str, *parameters: Any) -> None:
        self._run(batches.single_statement(sql), parameters)

    def execute_each(self, sql: str, parameters: Sequence[Row]) -> None:
        if parameters:
            self._run_each(batches.execute_each_statement, sql, parameters)

    def insert(self, table: Table, rows: Sequence[Row]) -> None:
        self._store(table, rows, replace=False)

    def upsert(self, table: Table, rows: Sequence[Row]) -> None:
        self._store(table, rows, replace=True)

    def create(self, table: Table) -> None:
        for statement in create_statements(table, _TYPES, _UNCOMPRESSED):
            self._run(statement, (), prepare=False)

    def has_table(self, name: str) -> bool:
        # Unlike to_regclass(), a query sees a table that was created while this transaction waited for a lock.
        return bool(self.query("SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?", name))

    def _run(self, sql: str, parameters: Sequence[Any], prepare: bool = True) -> psycopg.RawCursor[Row]:
        parameters = [batches.storable(value) if isinstance(value, str) else value for value in parameters]
        return self._cursor.execute(sql, parameters, prepare=prepare, binary=True)

    def _run_each(
        self, statement: Callable[[str, batches.Types], str], sql: str, parameters: Sequence[Row]
    ) -> psycopg.RawCursor[Row]:
        columns = list(zip(*parameters, strict=True))
        types = batches.value_types(columns)
        return self._run(statement(sql, types), batches.pack_columns(types, columns))

    def _store(self, table: Table, rows: Sequence[Row], replace: bool) -> None:
        if rows:
            arrays = batches.pack_columns(batches.table_types(table), list(zip(*rows, strict=True)))
            self._run(batches.insert_statement(table, replace), arrays)

    def _fetch(self, name: str) -> Iterator[Row]:
        while rows := self._run(f"FETCH {_STREAM_ROWS} FROM {name}", (), prepare=False).fetchall():
            yield from rows
        self._run(f"CLOSE {name}", (), prepare=False)


class PostgresDatabase:
    def __init__(self, url: str, now_us: int) -> None:
        """Raises `Outage` when the server cannot be reached, or refuses the login."""
        self._settings = {**_CONNECTING, **_parse(url)}
        self._connection = self._connect()
        try:
            self._migrate(now_us)
        except BaseException:
            self.close()
            raise

    def write(self) -> AbstractContextManager[PostgresTransaction]:
        return self._transaction(_BEGIN_WRITE)

    def read(self) -> AbstractContextManager[PostgresTransaction]:
        return self._transaction(_BEGIN_READ)

    def close(self) -> None:
        self._connection.close()

    def _migrate(self, now_us: int) -> None:
        try:
            with self.read() as tx:
                current = stored_version(tx) == len(MIGRATIONS)
            if not current:
                with self.write() as tx:
                    tx.query("SELECT pg_advisory_xact_lock(?)", _MIGRATION_LOCK)
                    migrate(tx, now_us)
        except psycopg.ProgrammingError as error:  # no right to create tables, or their names are taken
            raise InputError(f"cannot set up the PostgreSQL database: {_first_line(error)}") from error

    def _connect(self) -> Connection:
        try:
            connection = psycopg.connect(**self._settings, autocommit=True)
            self._watchdog = Watchdog(connection, self._settings)
            connection.execute("; ".join(f"SET {name} = '{value}'" for name, value in _SESSION.items()))
        except psycopg.Error as error:
            raise Outage(f"PostgreSQL: {_first_line(error)}") from None
        connection.prepared_max = 256
        for whole_number in (int, bool):
            connection.adapters.register_dumper(whole_number, Int8BinaryDumper)
        connection.adapters.register_dumper(batches.PackedArray, batches.PackedArrayDumper)
        connection.adapters.register_loader("numeric", _NumberLoader)
        return connection

    def _begin(self, begin: str) -> None:
        self._watchdog.transactions += 1
        try:
            self._connection.execute(begin, prepare=False)
        except psycopg.Error:
            # Nothing is done yet, so a connection that died while idle is no outage.
            self._connection.close()
            self._connection = self._connect()
            self._connection.execute(begin, prepare=False)

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[PostgresTransaction]:
        try:
            self._begin(begin)
            yield PostgresTransaction(self._connection)
            if self._connection.info.transaction_status == TransactionStatus.INERROR:
                # COMMIT would roll back without a word.
                raise psycopg.errors.InFailedSqlTransaction("a statement failed, so nothing was committed")
            self._connection.commit()
        except psycopg.Error as error:
            state = error.sqlstate or ""
            if state == _READ_ONLY_STATE and begin == _BEGIN_WRITE:
                self._connection.close()
            if self._connection.closed or state.startswith(_OUTAGE_STATES):
                raise Outage(f"PostgreSQL: {_first_line(error)}") from error
            raise
        finally:
            with suppress(psycopg.Error):
                self._connection.rollback()


def run_alone(url: str, statement: str) -> None:
    """One statement on a connection of its own, which creates none of Cinga's tables."""
    try:
        with psycopg.connect(**{**_CONNECTING, **_parse(url)}, autocommit=True) as connection:
            connection.execute(statement)
    except psycopg.Error as error:
        raise Outage(f"PostgreSQL: {_first_line(error)}") from None


def _parse(url: str) -> dict[str, Any]:
    # libpq's errors quote the text, and it reads the rest of a password with a bare @ or / as the host or database.
    with suppress(psycopg.ProgrammingError):
        settings = conninfo_to_dict(url)
        if not any("@" in str(settings.get(part)) for part in ("host", "port", "dbname")):
            return settings
    raise InputError(
        "the database URL must look like postgresql://USER[:PASSWORD]@HOST[:PORT]/NAME, "
        "with the password's special characters percent-encoded, and only libpq's options after a ?"
    )


def _first_line(error: psycopg.Error) -> str:
    return " ".join(str(error).partition("\n")[0].split())
