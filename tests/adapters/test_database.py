"""The contract of `Database`, on SQLite and PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor

import apsw
import psycopg
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipeline.errors import InputError, Outage
from pipeline.sql import postgres, sqlite
from tests.adapters.databases import SAMPLES, opener, sample, stored, with_samples


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.real)])
def connect(request, tmp_path):
    with opener(tmp_path / "cinga.db" if request.param == "sqlite" else None) as function:
        yield function


@pytest.fixture
def db(connect):
    return with_samples(connect())


TEXT = st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=8) | st.sampled_from(["NULL", "?", '{"\\'])
ROWS = st.tuples(
    TEXT,
    st.integers(-(2**63), 2**63 - 1),
    st.none() | st.floats(allow_nan=False),
    st.none() | TEXT,
    st.none() | st.just('{"b": 1.10,  "a": []}'),
    st.none() | st.binary(max_size=8),
)


@settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
@given(st.lists(ROWS, max_size=6, unique_by=lambda row: row[:2]))
def test_rows_come_back_as_they_went_in_and_sort_by_bytes(db, rows):
    ordered = sorted(rows, key=lambda row: (row[0].encode(), row[1]))
    keys = [row[:2] for row in rows]
    with db.write() as tx:
        tx.execute("DELETE FROM samples")
        tx.insert(SAMPLES, rows)
        assert set(tx.query_each("SELECT * FROM samples WHERE device_id = ? AND turn = ?", keys)) == set(rows)
    assert stored(db) == ordered
    with db.write() as tx:
        tx.upsert(SAMPLES, [sample(*key) for key in keys])
        assert set(tx.query("SELECT * FROM samples")) == {sample(*key) for key in keys}
        tx.execute_each(
            "UPDATE samples SET value = ?, note = ?, data = ?, raw = ? WHERE device_id = ? AND turn = ?",
            [row[2:] + row[:2] for row in rows],
        )
    assert stored(db) == ordered


def test_results_have_the_same_python_types(db):
    with db.write() as tx:
        tx.insert(SAMPLES, [("a", 1, 2, "x", "{}", b"y"), sample("a", 3)])
        [row] = tx.query("SELECT * FROM samples WHERE turn = ?", True)
        [totals] = tx.query("SELECT sum(turn), avg(turn), count(*), sum(value), max(turn) + ? FROM samples", 2**40)
    assert repr(row) == "('a', 1, 2.0, 'x', '{}', b'y')"
    assert repr(totals) == repr((4, 2.0, 2, 2.0, 2**40 + 3))


def test_a_question_mark_or_percent_in_a_literal_is_text(db):
    with db.write() as tx:
        tx.execute("INSERT INTO samples (device_id, turn, note) VALUES ('it''s 5%?', ?, ?)", 1, None)
        assert tx.query_each("SELECT device_id, '?' FROM samples WHERE turn = ?", [(1,)]) == [("it's 5%?", "?")]


def test_a_nul_in_text_fails_no_batch(db):
    with db.write() as tx:
        tx.insert(SAMPLES, [sample("a", 1, note="bad\0key")])
        [(note,)] = tx.query("SELECT note FROM samples WHERE note = ?", "bad\0key")
    assert (note[:3], note[4:]) == ("bad", "key")


def test_query_each_runs_the_whole_query_for_each_row(db):
    with db.write() as tx:
        tx.insert(SAMPLES, [sample(device, turn) for device in "ab" for turn in range(5)])
        first = "SELECT device_id, turn FROM samples WHERE device_id = ? AND turn > ? ORDER BY turn LIMIT ?"
        found = tx.query_each(first, [("a", 0, 2), ("b", 3, 2), ("c", 0, 2), (None, 0, 2), ("b", 3, 1)])
        assert sorted(found) == [("a", 1), ("a", 2), ("b", 4), ("b", 4)]
        counts = tx.query_each("SELECT ?, count(*) FROM samples WHERE device_id = ?", [(1, "a"), (2, "c")])
        assert sorted(counts) == [(1, 5), (2, 0)]
        assert tx.query_each("SELECT turn FROM samples WHERE device_id = ? FOR UPDATE", [(None,)]) == []


def test_execute_each_changes_only_the_rows_it_picks(db):
    with db.write() as tx:
        tx.insert(SAMPLES, [sample(device, turn, 1.0) for device in "ab" for turn in (1, 2)])
        tx.execute_each(
            "UPDATE samples SET value = value + ? WHERE device_id = ? AND turn >= ?", [(1, "a", 2), (0.5, "b", 1)]
        )
        tx.execute_each("DELETE FROM samples WHERE device_id = ? AND turn = ?", [("b", 1), ("c", 1)])
    assert stored(db, "device_id, turn, value") == [("a", 1, 1.0), ("a", 2, 2.0), ("b", 2, 1.5)]


def test_a_failed_block_leaves_nothing_and_a_bad_row_is_no_outage(db):
    with pytest.raises(KeyError), db.write() as tx:
        tx.insert(SAMPLES, [sample("a", 1)])
        raise KeyError
    with pytest.raises((apsw.ConstraintError, psycopg.IntegrityError)), db.write() as tx:
        tx.insert(SAMPLES, [sample("b", 1), sample("b", 1)])
    assert stored(db) == []


def test_a_read_is_one_snapshot_and_blocks_no_writer(connect, db):
    with connect().read() as reading:
        assert reading.query("SELECT count(*) FROM samples") == [(0,)]
        with db.write() as tx:
            tx.insert(SAMPLES, [sample("a", 1)])
        assert reading.query("SELECT count(*) FROM samples") == [(0,)]
    assert len(stored(db)) == 1


def test_streams_interleave_with_each_other_and_with_queries(db):
    with db.write() as tx:
        tx.insert(SAMPLES, [sample("a", turn) for turn in range(4500)])
    with db.read() as tx:
        up = tx.stream("SELECT turn FROM samples WHERE device_id = ? ORDER BY turn", "a")
        down = tx.stream("SELECT turn FROM samples ORDER BY turn DESC")
        assert (next(up), next(down), tx.query("SELECT count(*) FROM samples")) == ((0,), (4499,), [(4500,)])
        assert list(up) == [(turn,) for turn in range(1, 4500)]
    assert len(stored(db)) == 4500


def test_for_update_serialises_writers_whatever_their_order(connect, db):
    keys = [(device,) for device in "abcdef"]
    with db.write() as tx:
        tx.insert(SAMPLES, [sample(device, 1, 0.0) for (device,) in keys])

    def add_twenty(own, order):
        for _ in range(20):
            with own.write() as tx:
                rows = tx.query_each("SELECT value + 1, device_id FROM samples WHERE device_id = ? FOR UPDATE", order)
                tx.execute_each("UPDATE samples SET value = ? WHERE device_id = ?", rows)

    with ThreadPoolExecutor() as pool:
        list(pool.map(add_twenty, [connect(), connect()], [keys, keys[::-1]]))
    assert stored(db, "value") == [(40.0,)] * 6


def test_a_lock_that_stays_taken_is_an_outage(connect, db, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOCK_POLLS", 20)
    monkeypatch.setitem(postgres._SESSION, "lock_timeout", "20ms")
    other = connect()
    with db.write() as holding:
        holding.query("SELECT * FROM tally FOR UPDATE")
        with pytest.raises(Outage), other.write() as tx:
            tx.query("SELECT * FROM tally FOR UPDATE")
    with other.write() as tx:
        assert len(tx.query("SELECT * FROM tally FOR UPDATE")) == 1


def test_processes_that_start_together_migrate_once(connect):
    with ThreadPoolExecutor() as pool:
        opened = list(pool.map(lambda _: connect(), range(4)))
    with opened[0].read() as tx:
        assert tx.query("SELECT count(*) FROM tally") == [(1,)]


def test_a_newer_schema_is_refused(connect, db):
    with db.write() as tx:
        tx.execute("INSERT INTO schema_versions VALUES (999, 0)")
    with pytest.raises(InputError, match="schema version 999"):
        connect()
