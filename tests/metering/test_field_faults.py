"""Faults that users of other metering systems have met, each sent through all eight services."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from pipeline.stage import Stage
from services.calibration import STAGE as CALIBRATION
from services.ingest.parsing import parse_body
from tests.metering.meter import NOW, Meter, at, lines, packet, phases, series


def test_a_ratio_is_applied_once_however_often_calibration_runs():
    calls = []

    def fails_after_its_work(reading):
        calls.append(CALIBRATION.apply(reading))
        if len(calls) == 1:
            raise RuntimeError("once")
        return calls[-1]

    meter = Meter([packet(0, IRMS_R=12.6286)], stand_ins=[Stage("calibration", fails_after_its_work)], ct_ratio=20)
    meter.reprocess()
    assert len(calls) == 3
    assert meter.readings() == [{"IRMS_R": 252.572}]
    assert [(window["count"], window["IRMS_R_mean"]) for window in meter.windows()] == [(1, 252.572)]


def test_a_ct_ratio_scales_current_power_and_energy():
    values = {"VRMS_R": 230, "IRMS_R": 2, "P_TOT": 460, "AE_TOT": 10, "PF_TOT": 1}
    meter = Meter([packet(0, AE_TOT=0), packet(60, **values)], ct_ratio="200/5")
    assert meter.readings()[1] == {"VRMS_R": 230, "IRMS_R": 80, "P_TOT": 18_400, "AE_TOT": 400, "PF_TOT": 1}
    assert meter.energy_wh() == 400


def test_a_new_ct_makes_no_jump_in_energy():
    changes = [{"from": at(90), "ct_ratio": 40}]
    meter = Meter(series("AE_TOT", [1000, 1001, 1001, 1002]), ct_ratio=20, changes=changes)
    assert [values["AE_TOT"] for values in meter.readings()] == [20_000, 20_020, 40_040, 40_080]
    assert (meter.energy_wh(), meter.flags()) == (20 + 40, set())


@pytest.mark.parametrize(
    ("counter", "settings", "energy_wh", "flags"),
    [
        pytest.param([55.0, 0, 55.1], {}, 0.1, {"glitch"}, id="glitch"),
        pytest.param([55.0, 900, 55.1], {}, 0.1, {"glitch"}, id="glitch upward"),
        pytest.param([55.0, 0, 900, 0, 901, 3, 55.1], {}, 0.1, {"glitch"}, id="glitch of five, both ways"),
        pytest.param([55, 900, 56, 900, 57, 58], {}, 3, {"glitch"}, id="the same glitch twice"),
        pytest.param([55, 0, 0, 0, 0, 0, 0, 56], {}, 56, {"reset"}, id="six are no glitch"),
        pytest.param([1000.7, 1000.0, 1000.9], {}, 0.2, {"glitch"}, id="dip"),
        pytest.param([1000, 950, 960, 970, 980, 990, 999, 1002], {}, 2, {"dip"}, id="long dip"),
        pytest.param([100, 101, 0.4, 0.9], {}, 1.9, {"reset"}, id="reset"),
        pytest.param([100, 101, 0.4, 900, *range(1, 12)], {}, 12, {"reset", "glitch"}, id="glitch after a reset"),
        pytest.param([100, 101, 0.4], {}, 1, {"drop"}, id="drop at the end"),
        pytest.param([100, 101, 40, 40], {}, 1, {"drop"}, id="drop that never rises"),
        pytest.param([100, 101, 5e6, 5e6 + 2], {}, 3, {"leap"}, id="leap"),
        pytest.param([100, 101, 200, 202], {"max_power_w": 5000}, 3, {"leap"}, id="leap on a small supply"),
        pytest.param([9e6, 9e6 + 1, 4e6, 4e6 + 2], {}, 3, {"leap", "reset"}, id="swap to a lower counter"),
        pytest.param([838857.6, 10.1], {"counter_modulus": 838860.8}, 13.3, {"wrap"}, id="wrap"),
        pytest.param([838857.6, 4e5, 10.1], {"counter_modulus": 838860.8}, 13.3, {"wrap", "glitch"}, id="with wrap"),
        pytest.param([7e5, 7e5 + 1, 0.4, 0.9], {"counter_modulus": 838860.8}, 1.9, {"reset"}, id="reset is no wrap"),
    ],
)  # fmt: skip
def test_counter(counter, settings, energy_wh, flags):
    meter = Meter(series("AE_TOT", counter), **settings)
    assert meter.energy_wh() == pytest.approx(energy_wh, rel=1e-9)
    assert meter.flags() == flags


def test_power_is_not_integrated_across_a_silence():
    meter = Meter([packet(0, P_TOT=0), packet(36_000, P_TOT=700)])
    assert [(window["energy_wh"], window["flags"]) for window in meter.windows()] == [(None, ""), (None, "gap")]


@pytest.mark.parametrize("spelling", ["NaN", "Infinity", "-Infinity", "1e999"])
def test_what_is_not_a_number_is_rejected_by_name(spelling):
    meter = Meter([packet(0, VRMS_R=230)])
    body = json.dumps(packet(1, VRMS_R=12345)).replace("12345", spelling).encode()
    meter.pipeline.accept(parse_body(body, False, meter.clock.now_us(), lambda _: UTC))
    meter.send(())
    [(reason,)] = meter.query("SELECT reason FROM rejects")
    assert "VRMS_R" in reason
    assert json.loads(json.dumps(meter.windows(), allow_nan=False))[0]["VRMS_R_max"] == 230


def test_an_absent_phase_gives_no_average():
    meter = Meter([packet(0, **phases("VRMS", 230, None, None))])
    assert meter.readings() == [{"VRMS_R": 230}]
    assert "VRMS_A_mean" not in meter.windows()[0]
    assert meter.alarms() == []


def test_export_stays_negative_and_is_no_consumption():
    meter = Meter([packet(seconds, **phases("P", -500, 100, 100)) for seconds in (0, 60)], ct_ratio=20)
    assert meter.readings()[0]["P_TOT"] == -6000
    assert meter.windows()[0]["energy_wh"] == 0


def test_an_id_that_looks_like_a_number_stays_text():
    meter = Meter([packet(0, device_id, VRMS_R=300) for device_id in (" 241408e4 ", "000012300007")])
    ids = ["000012300007", "241408E4"]
    assert [window["device_id"] for window in meter.windows()] == ids
    for table in ("streams", "measurements_voltage", "alarms"):
        assert sorted(row[0] for row in meter.query(f"SELECT device_id FROM {table}")) == ids


def test_a_clock_that_was_never_set_or_is_ahead_is_rejected_and_kept():
    times = [datetime(1970, 1, 1, tzinfo=UTC), NOW + timedelta(seconds=601), NOW + timedelta(seconds=600)]
    meter = Meter([packet(moment, FQ=50) for moment in times])
    (early, early_packet), (late, _) = meter.query("SELECT reason, packet FROM rejects ORDER BY id")
    assert "2001" in early and "future" in late and b"1970" in early_packet
    assert [window["count"] for window in meter.windows()] == [1]


def test_a_backlog_that_is_a_day_late_counts_as_if_live():
    meter = Meter([packet(86_400 + seconds, P_TOT=50) for seconds in range(0, 14_400, 120)])
    meter.send(series("P_TOT", [1000] * 61))
    first = meter.windows("1h")[0]
    assert (first["start"], first["energy_wh"], first["final"]) == ("2024-05-06T10:00:00Z", 1000, True)


def test_readings_out_of_order_are_no_reset():
    meter = Meter([packet(-240, AE_TOT=101)])
    meter.send([packet(-300, AE_TOT=100)])
    assert (meter.energy_wh(), meter.flags()) == (1, set())


@pytest.mark.parametrize("name", ["P_TOT", "AE_TOT"])
@pytest.mark.parametrize(("midnight", "hours"), [("2024-03-30T23:00:00Z", 23), ("2024-10-26T22:00:00Z", 25)])
def test_daylight_saving(midnight, hours, name):
    start = datetime.fromisoformat(midnight)
    packets = [
        packet(start + timedelta(hours=step / 2), **{name: 1000 if name == "P_TOT" else 5000 + 500 * step})
        for step in range(-2, 54)
    ]
    [day] = [day for day in Meter(packets, timezone="Europe/Berlin").windows("1d") if day["start"] == midnight]
    assert (day["energy_wh"], day["count"]) == (hours * 1000, hours * 2)


def test_a_resend_after_a_restart_counts_once():
    meter = Meter([packet(0, VRMS_R=260)])
    meter.restart()
    meter.send([packet(0, VRMS_R=260)])
    assert meter.readings() == [{"VRMS_R": 260}]
    assert [window["count"] for window in meter.windows()] == [1]
    assert meter.alarms() == [("over_voltage", "triggered", 0)]


@pytest.mark.parametrize(
    ("live", "dead"),
    [
        (phases("VRMS", 230, 230, 230), phases("VRMS", 0.2, 0.02, 0.06)),
        (lines(400, 400, 400), lines(0.2, 0.02, 0.06)),
        ({"VRMS_R": 230}, {"VRMS_R": 0.2}),
    ],
)
def test_a_dead_line_is_a_lost_supply_and_nothing_else(live, dead):
    meter = Meter([packet(0, FQ=50, **live), packet(30, FQ=0, **dead), packet(60, FQ=50, **live)])
    assert meter.alarms() == [("lost_supply", "triggered", 30), ("lost_supply", "reset", 60)]
