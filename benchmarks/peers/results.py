"""What a run has stored and published, in a form that two runs can be compared by."""

from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import Any, NamedTuple

import orjson

from benchmarks.report import BenchmarkError
from cinga.tables import Selection, alarms
from pipeline.ports import BufferStore, Database
from pipeline.sql.schema import EVENT_LOG, RUNS, STREAMS, VALUE_TABLES, WINDOW_SAMPLES
from services.window.report import read_windows

_TABLES = (STREAMS, *VALUE_TABLES.values(), WINDOW_SAMPLES, RUNS, EVENT_LOG)
_OF_THE_MOMENT = {"trace_id", "created_us", "admitted_us", "ended_us"}


class Digest(NamedTuple):
    rows: int
    checksum: int = 0


Results = dict[str, Digest]


def _digest(rows: Iterable[Any]) -> Digest:
    """The same for any order of the rows."""
    hashes = [blake2b(orjson.dumps(row, default=bytes.hex), digest_size=8).digest() for row in rows]
    return Digest(len(hashes), sum(map(int.from_bytes, hashes)))


def read_results(db: Database, buffers: BufferStore, events: Mapping[str, int]) -> Results:
    results = {topic: Digest(count) for topic, count in events.items()}
    results["buffers left"] = Digest(len(buffers.device_ids()))
    with db.read() as tx:
        for table in _TABLES:
            columns = ", ".join(name for name in table.columns if name not in _OF_THE_MOMENT)
            results[table.name] = _digest(tx.stream(f"SELECT {columns} FROM {table.name}"))
        results["traces"] = Digest(tx.query("SELECT count(*) FROM traces")[0][0])
        results["windows"] = _digest(read_windows(tx, now_us=0, size="10m"))  # hours and days are sums of these
        results["alarms"] = _digest(alarms(tx, Selection()))
    return results


def check_equal(name: str, results: Results, expected: Results) -> None:
    if different := sorted(key for key in results.keys() | expected.keys() if results.get(key) != expected.get(key)):
        counts = (
            f"{key} ({results.get(key, Digest(0)).rows} for {expected.get(key, Digest(0)).rows})" for key in different
        )
        raise BenchmarkError(f"{name} has other results than expected in {', '.join(counts)}")
