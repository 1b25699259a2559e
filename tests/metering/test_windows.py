import json
from datetime import UTC, datetime, timedelta
from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.times import SECOND_US, to_us
from services.window.report import mark_silent
from tests.metering import oracle
from tests.metering.meter import START, Meter, at, examples, packet, series

SIZES = ("10m", "1h", "1d")
zones = st.sampled_from(["UTC", "Europe/Berlin", "Asia/Kolkata", "Asia/Kathmandu", "Pacific/Chatham", "America/Lima"])
steps_sec = st.sampled_from([1, 7, 60, 300, 599, 600, 900, 3600, 3601, 20_000])
times_sec = st.lists(steps_sec, min_size=2, max_size=45).map(lambda steps: list(accumulate(steps)))


def test_root_mean_square_is_not_the_mean():
    [window] = Meter(series("VRMS_R", [230] * 9 + [0])).windows()
    figures = [window[f"VRMS_R_{figure}"] for figure in ("min", "max", "mean", "rms")]
    assert figures == pytest.approx([0, 230, 207, 218.197], abs=5e-4)


def test_the_start_is_included_and_the_end_is_not():
    windows = Meter([packet(seconds, FQ=50) for seconds in (0, 599.999999, 600)]).windows()
    assert [(window["start"], window["end"], window["count"]) for window in windows] == [
        ("2024-05-06T10:00:00Z", "2024-05-06T10:10:00Z", 2),
        ("2024-05-06T10:10:00Z", "2024-05-06T10:20:00Z", 1),
    ]


@examples(25)
@given(times_sec, zones, st.randoms(use_true_random=True))
def test_statistics_and_the_integral_of_power_match_the_oracle(times, zone, random):
    samples = [
        (seconds, {"RSSI": 7} | {name: random.uniform(-900, 5000) for name in random.sample(["P_TOT", "X", "FQ"], 2)})
        for seconds in times
    ]
    random.shuffle(samples)
    meter = Meter([packet(seconds, **values) for seconds, values in samples], timezone=zone)
    power = [(seconds, values["P_TOT"]) for seconds, values in samples if "P_TOT" in values]
    for size in SIZES:
        windows, expected = meter.windows(size), oracle.statistics(samples, size, zone)
        assert [window["start"] for window in windows if window["count"]] == sorted(expected)
        for window in windows:
            figures = {key: value for key, value in window.items() if key == "count" or key[0].isupper()}
            assert figures == pytest.approx(expected.get(window["start"], {"count": 0}), rel=1e-9)
        oracle.assert_energy(windows, oracle.integrated(power, size, zone))


@examples(20)
@given(times_sec, zones, st.randoms(use_true_random=True))
def test_a_range_gives_the_same_windows_as_the_whole(times, zone, random):
    counted = random.random() < 0.6
    packets = [
        packet(seconds, P_TOT=random.uniform(0, 900), AE_TOT=random.choice([0, *[seconds] * 5]) if counted else None)
        for seconds in times
    ]
    meter = Meter(packets, timezone=zone)
    for size in SIZES * 2:
        start, end = sorted(at(seconds) for seconds in random.sample(range(-900, times[-1] + 900), 2))
        overlapping = [
            window
            for window in meter.windows(size)
            if datetime.fromisoformat(window["start"]) < end and datetime.fromisoformat(window["end"]) > start
        ]
        assert meter.windows(size, device_id="M", from_us=to_us(start), to_us=to_us(end)) == overlapping


@pytest.mark.parametrize("hours", [2, 300])
def test_all_sizes_together_are_each_size_in_turn(hours):
    meter = Meter([packet(step * hours * 36, AE_TOT=step, FQ=step % 7) for step in range(100)])
    for span in ({}, {"from_us": to_us(at(700)), "to_us": to_us(at(hours * 1800))}):
        assert meter.windows(None, **span) == [window for size in SIZES for window in meter.windows(size, **span)]


@pytest.mark.parametrize(
    ("zone", "date", "hours"),
    [
        ("Australia/Lord_Howe", "2024-10-06", 23.5),
        ("Australia/Lord_Howe", "2024-04-07", 24.5),
        ("Pacific/Chatham", "2024-09-29", 23),
        ("America/Santiago", "2024-09-08", 23),  # it has no midnight
        ("America/Havana", "2024-11-03", 25),  # it has two
        ("America/St_Johns", "2024-11-03", 25),
    ],
)
def test_windows_tile_the_days_on_which_clocks_change(zone, date, hours):
    noon = datetime.fromisoformat(f"{date}T12:00Z")
    ends = [packet(noon - timedelta(days=2), AE_TOT=0), packet(noon + timedelta(days=2), AE_TOT=96_000)]
    meter = Meter(ends, timezone=zone)
    for size in SIZES:
        assert all(left["end"] == right["start"] for left, right in pairwise(meter.windows(size)))
        assert meter.energy_wh(size) == pytest.approx(96_000)
    assert {day["energy_wh"] for day in meter.windows("1d")[1:-1]} == {24_000, hours * 1000}


def test_a_window_is_final_once_a_later_reading_passes_it_or_the_device_falls_silent():
    meter = Meter([packet(0, FQ=50), packet(600, FQ=50)], now=at(600), silence_sec=120)

    def final_at(seconds):
        meter.clock.skip_to(to_us(at(seconds)))
        return [window["final"] for size in ("10m", "1h") for window in meter.windows(size)]

    assert final_at(1199) == [True, False, False]  # silent, but the ten minutes are not over
    meter.send([packet(1199, FQ=50)])
    assert final_at(1300) == [True, False, False]
    assert final_at(1330) == [True, True, False]
    meter.send([packet(5, FQ=49)])
    assert final_at(3600) == [True, True, True]
    assert meter.windows()[0]["FQ_min"] == 49


def test_the_end_of_a_log_makes_its_windows_final_even_for_a_slower_clock():
    meter = Meter([packet(0, FQ=50), packet(0, "OTHER", FQ=50)])
    with meter.db.write() as tx:
        mark_silent(tx, ["M"], meter.clock.now_us() + 100 * SECOND_US)
    assert [(window["device_id"], window["final"]) for window in meter.windows("1d")] == [("M", True), ("OTHER", False)]


def test_years_between_two_readings_cost_no_rows_and_are_shared_evenly():
    first = datetime(2004, 5, 6, 10, tzinfo=UTC)
    meter = Meter([packet(first, AE_TOT=0), packet(START, AE_TOT=(START - first).total_seconds())])
    meter.send([packet(step * 600, AE_TOT=(START - first).total_seconds()) for step in range(1, 40)])
    assert meter.query("SELECT count(*) FROM windows")[0][0] <= 41
    day_us = to_us(datetime(2015, 1, 1, tzinfo=UTC))
    [day] = meter.windows("1d", from_us=day_us, to_us=day_us + 1)
    assert (day["count"], day["energy_wh"]) == (0, pytest.approx(86_400))


def test_power_stands_in_only_where_no_counter_covers_a_window():
    counter = {1200: 0, 2400: 50}
    meter = Meter([packet(seconds, P_TOT=600, AE_TOT=counter.get(seconds)) for seconds in range(0, 3601, 300)])
    assert [window["energy_wh"] for window in meter.windows()] == [100, 100, 25, 25, 100, 100, None]


def test_the_largest_values_that_a_formula_can_make_leave_strict_json():
    packets = [packet(seconds, FQ=sign) for seconds, sign in ((0, 1), (1, 1), (2, -1), (600, 1), (601, 1))]
    meter = Meter(packets, formulas={"P_TOT": "FQ * 1.7e300 * 1e8"})
    [hour] = json.loads(json.dumps(meter.windows("1h"), allow_nan=False))
    assert (hour["P_TOT_mean"], hour["P_TOT_rms"]) == pytest.approx((1.02e308, 1.7e308))


def test_status_stays_an_integer():
    [window] = Meter(series("STATUS", [2**32 - 1, 4])).windows()
    assert json.dumps([window["STATUS_min"], window["STATUS_max"]]) == "[4, 4294967295]"
