"""Work grows no faster than the job. It is counted, not timed."""

from collections import Counter as Tally

import pytest

from pipeline.sql.sqlite import SqliteTransaction
from services.window.counter import Counter
from tests.metering.meter import Meter, packet, series
from tests.metering.oracle import assert_same

# In each of them, an earlier value changes the state of the judge for all the time after it.
FALLING = {
    "one long dip": lambda step: 1e6 - step,
    "one long drop": lambda step: 1e6 * 0.8**step,
    "a dip that saws": lambda step: 1e6 - step // 20 * 100 + step % 20,
}


@pytest.fixture
def calls(monkeypatch):
    tally = Tally()

    def count(owner, name, kind):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: tally.update([kind]) or method(*a, **k))

    count(Counter, "feed", "judged")
    count(SqliteTransaction, "query", "queries")
    count(SqliteTransaction, "query_each", "queries")
    return tally


def falling(kind, length):
    return series("AE_TOT", map(FALLING[kind], range(length)), step_sec=600)


@pytest.mark.parametrize("kind", FALLING)
def test_a_falling_counter_in_a_log_that_runs_newest_first_takes_linear_work(kind, calls):
    judged = []
    for length in (200, 600):
        calls.clear()
        windows = Meter(falling(kind, length)[::-1]).windows()
        judged.append(calls["judged"])
    assert judged[1] < 4 * judged[0]  # its square would be nine times
    assert_same(windows, Meter(falling(kind, 600)).windows())


def test_a_history_of_many_pages_is_read_whole():
    windows = Meter(series("AE_TOT", range(700), step_sec=600)).windows()
    assert [(row["AE_TOT_min"], row["energy_wh"]) for row in windows] == [*((n, 1) for n in range(699)), (699, None)]


def test_later_readings_catch_up_with_what_a_change_left_behind(calls):
    meter = Meter(falling("one long dip", 200)[::-1])
    meter.send([packet(step * 600, AE_TOT=1e6 + step) for step in range(200, 320)])
    calls.clear()
    assert meter.energy_wh() == pytest.approx(319)
    assert calls["judged"] < 20  # the open windows only


def test_a_fleets_windows_take_fewer_queries_than_it_has_devices(calls):
    devices = range(120)
    meter = Meter([packet(step * 600, f"M{n:03}", AE_TOT=n * step) for step in range(18) for n in devices])
    calls.clear()
    days = [(row["device_id"], row["count"], row["energy_wh"]) for row in meter.windows(None) if row["size"] == "1d"]
    assert days == [(f"M{n:03}", 18, n * 17) for n in devices]
    assert calls["queries"] < 30
