"""What only a database with a server does: restarts, logins, freezes and query plans."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from pipeline.errors import InputError, Outage
from pipeline.sql import postgres, postgres_watchdog
from pipeline.sql.postgres import PostgresDatabase
from tests.adapters.databases import SAMPLES, opener, sample, stored, with_samples
from tests.adapters.servers import fresh_database, real_servers
from tests.waiting import eventually

real = pytest.mark.real


@pytest.fixture
def connect():
    with opener() as function:
        yield function


@real
@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_server_that_goes_away_is_an_outage_and_keeps_what_was_committed(connect, end):
    server = real_servers().postgres
    db, idle = with_samples(connect(), [sample("committed", 1)]), connect()
    with pytest.raises(Outage, match="PostgreSQL"), db.write() as tx:
        tx.insert(SAMPLES, [sample("open", 1)])
        getattr(server, end)()
    with pytest.raises(Outage, match="refused"):
        stored(db)
    server.start()
    assert stored(db, "device_id") == stored(idle, "device_id") == [("committed",)]


@pytest.fixture
def watchful(monkeypatch):
    monkeypatch.setattr(postgres_watchdog, "_CHECK_SEC", 0.05)
    monkeypatch.setitem(postgres._CONNECTING, "connect_timeout", 2)  # the least that psycopg takes


@real
def test_a_frozen_server_is_an_outage_only_for_the_call_that_waits(watchful, connect):
    db, resting = with_samples(connect(), [sample("a", 1)]), connect()

    def write_into_the_freeze(tx):
        with ThreadPoolExecutor() as pool, real_servers().postgres.frozen():
            pool.submit(tx.insert, SAMPLES, [sample("open", 1)]).result(timeout=60)

    with resting.read() as reading:
        rows = reading.stream("SELECT device_id FROM samples")
        with pytest.raises(Outage, match="PostgreSQL"), db.write() as tx:
            write_into_the_freeze(tx)
        assert list(rows) == [("a",)]
    assert stored(db, "device_id") == [("a",)]


@real
def test_a_long_statement_is_not_taken_for_a_freeze(watchful, connect):
    with connect().read() as tx:
        assert tx.query("SELECT 1 FROM pg_sleep(2.5)") == [(1,)]


@real
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_connection_that_is_dropped_unclosed_is_not_kept_open():
    with fresh_database() as url, psycopg.connect(url, autocommit=True) as other:
        PostgresDatabase(url, 0)
        sessions = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'cinga' AND datname = current_database()"
        eventually(lambda: not other.execute(sessions).fetchall())


@real
def test_a_frozen_writer_loses_its_locks_and_a_slow_reader_goes_on(connect, monkeypatch):
    monkeypatch.setitem(postgres._SESSION, "idle_in_transaction_session_timeout", "300ms")
    frozen, other, reader = connect(), connect(), connect()
    with reader.read() as reading:
        rows = reading.stream("SELECT rejected FROM tally")
        with pytest.raises(Outage), frozen.write() as tx:
            tx.execute("UPDATE tally SET rejected = rejected + 1")
            with other.write() as waiting:
                waiting.execute("UPDATE tally SET rejected = rejected + 10")
        time.sleep(0.1)
        assert list(rows) == [(0,)]
    with frozen.read() as tx:
        assert tx.query("SELECT rejected FROM tally") == [(10,)]


@real
def test_an_error_that_the_block_swallowed_is_not_taken_for_a_commit(connect):
    db = with_samples(connect())
    with pytest.raises(psycopg.errors.InFailedSqlTransaction), db.write() as tx, pytest.raises(psycopg.IntegrityError):
        tx.insert(SAMPLES, [sample("a", 1), sample("a", 1)])


@real
def test_a_table_that_was_last_seen_empty_is_still_read_by_key(connect):
    db = with_samples(connect())
    db._connection.execute("ALTER TABLE samples SET (autovacuum_enabled = off)")
    db._connection.execute("VACUUM ANALYZE samples")
    rows_read = (
        "SELECT pg_stat_get_xact_tuples_returned('samples'::regclass)"
        " + pg_stat_get_xact_tuples_returned('samples_pkey'::regclass)"
    )
    for size in (0, 2000):
        with db.write() as tx:
            tx.insert(SAMPLES, [sample(f"device-{number % 4}", number) for number in range(size)])
            [(before,)] = tx.query(rows_read)
            keys = [(f"device-{number % 4}", number) for number in range(10)]
            tx.query_each("SELECT value FROM samples WHERE device_id = ? AND turn = ? FOR UPDATE", keys)
            tx.execute_each("UPDATE samples SET value = 1 WHERE device_id = ? AND turn = ?", keys)
            tx.execute_each("DELETE FROM samples WHERE device_id = ? AND turn = ?", keys)
            [(after,)] = tx.query(rows_read)
    assert 30 <= after - before <= 60


@real
def test_an_update_and_a_locking_query_in_opposite_orders_do_not_deadlock(connect):
    keys = [(f"device-{number}",) for number in range(3000)]
    updating, locking = with_samples(connect(), [sample(device, 1, 0.0) for (device,) in keys]), connect()

    def repeat(db, work):
        for _ in range(10):
            with db.write() as tx:
                work(tx)

    work = [
        lambda tx: tx.execute_each("UPDATE samples SET value = value + 1 WHERE device_id = ?", keys[::-1]),
        lambda tx: tx.query_each("SELECT turn FROM samples WHERE device_id = ? FOR UPDATE", keys),
    ]
    with ThreadPoolExecutor() as pool:
        list(pool.map(repeat, [updating, locking], work))
    assert set(stored(locking, "value")) == {(10.0,)}


@real
def test_a_wrong_password_is_named_and_not_shown():
    with pytest.raises(Outage, match="password authentication failed") as refusal:
        PostgresDatabase(f"postgresql://cinga:hunter2@127.0.0.1:{real_servers().postgres.port()}/postgres", 0)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("password", ["x@hunter2", "hunter2/x", "hunter2%zz", "hunter2 ?x"])
def test_a_bad_url_is_refused_without_being_quoted(password):
    with pytest.raises(InputError, match="must look like") as refusal:
        postgres._parse(f"postgresql://cinga:{password}@host/cinga")
    assert "hunter2" not in str(refusal.value)
