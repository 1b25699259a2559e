import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.times import SECOND_US, parse_time
from simulator.fleet.faults import COUNTER_MODULUS_WH
from simulator.fleet.model import Fleet, MeterFault

NOON_US = parse_time("2026-03-12T12:00:00Z")
seeds = st.integers(-(2**70), 2**70)
times_us = st.integers(parse_time("2001-01-01T00:00:00Z"), parse_time("2060-01-01T00:00:00Z"))
quick = settings(derandomize=True, max_examples=40, deadline=None)


def series(fleet, seconds, device=0):
    times = NOON_US + np.asarray(seconds) * SECOND_US
    rows = [packet["measurements"] for packet in fleet.packets(times, [device])]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def faulty(kind, from_sec=100, until_sec=200):
    return Fleet(2, 5, faults=[MeterFault(kind, 0, NOON_US + from_sec * SECOND_US, NOON_US + until_sec * SECOND_US)])


def total_w(values):
    return values["P_R"] + values["P_S"] + values["P_T"]


def test_the_first_device_is_the_contracts():
    fleet = Fleet(25, 1)
    assert fleet.settings()["400000011D081B70"] == {"ct_ratio": 20}
    assert fleet.packets(NOON_US)[0]["device_time"] == "2026-03-12T12:00:00Z"
    assert len(set(fleet.device_ids)) == 25
    assert len({table["ct_ratio"] for table in fleet.settings().values()}) > 3


@quick
@given(seeds, times_us)
def test_a_packet_depends_only_on_seed_device_and_time(seed, time_us):
    small, large = Fleet(3, seed), Fleet(40, seed)
    assert small.packets(time_us) == large.packets(time_us)[:3]
    assert large.packets([time_us, time_us + 7], [9, 2]) == [
        large.packets(at_us)[device] for at_us in (time_us, time_us + 7) for device in (9, 2)
    ]
    assert small.packets(time_us) != Fleet(3, seed + 1).packets(time_us)


@quick
@given(seeds, times_us)
def test_a_healthy_reading_obeys_physics_and_raises_no_alarm(seed, time_us):
    for packet in Fleet(20, seed).packets(time_us):
        values = packet["measurements"]
        for phase, following in ("RS", "ST", "TR"):
            volts, amperes, watts, vars_, va, pf = (
                values[f"{n}_{phase}"] for n in ("VRMS", "IRMS", "P", "Q", "S", "PF")
            )
            assert va == pytest.approx(volts * amperes, rel=1e-3)
            assert watts == pytest.approx(va * pf, rel=1e-3)
            assert va == pytest.approx(math.hypot(watts, vars_), rel=1e-3)
            between = abs(volts - values[f"VRMS_{following}"] * np.exp(2j * np.pi / 3))
            assert values[f"VRMS_{phase}{following}"] == pytest.approx(between, abs=0.02)
            assert 215 < volts < 245
            assert 0 < amperes < 6
        assert 49.9 < values["FQ"] < 50.1
        assert values["AE_TOT"] >= 0
        assert type(values["STATUS"]) is int


@pytest.mark.parametrize("device", range(4))
def test_the_counter_is_the_integral_of_power(device):
    values = series(Fleet(4, 11), np.arange(3601), device)
    rise_wh = values["AE_TOT"][-1] - values["AE_TOT"][0]
    assert (np.diff(values["AE_TOT"]) > 0).all()
    assert rise_wh == pytest.approx(total_w(values)[:-1].sum() / 3600, rel=1e-4)


def test_pumps_cycle_and_the_load_follows_the_day():
    values = series(Fleet(1, 3), np.arange(0, 86_400, 60))
    running = (values["STATUS"] & 1).astype(bool)
    assert total_w(values)[running].mean() > total_w(values)[~running].mean() + 400
    assert total_w(values)[~running].max() > 1.5 * total_w(values)[~running].min()


def test_the_ground_truth_is_on_the_primary_side():
    fleet = Fleet(1, 3)
    sent, true = fleet.packets(NOON_US)[0]["measurements"], fleet.primary_values(NOON_US)[0]
    for name, value in sent.items():
        assert true[name] == value * (20 if name.split("_")[0] in ("IRMS", "P", "Q", "S", "AE") else 1)


@pytest.mark.parametrize("kind", ["glitch", "reset", "export", "sag", "swell", "lost_phase"])
def test_a_fault_leaves_the_past_and_other_devices_alone(kind):
    healthy, during_us = Fleet(2, 5), NOON_US + 150 * SECOND_US
    assert faulty(kind).packets(NOON_US) == healthy.packets(NOON_US)
    assert faulty(kind).packets(during_us)[1] == healthy.packets(during_us)[1]
    assert faulty(kind).packets(during_us)[0] != healthy.packets(during_us)[0]


def test_counter_faults():
    seconds = [90, 110, 210]
    before, during, after = series(Fleet(2, 5), seconds)["AE_TOT"]
    assert series(faulty("glitch"), seconds)["AE_TOT"].tolist() == [before, 0, after]
    reset = series(faulty("reset"), seconds)["AE_TOT"]
    assert 0 < reset[1] < during - before
    assert reset[2] - reset[1] == pytest.approx(after - during, abs=0.002)
    wrapped = series(faulty("wrap"), seconds)["AE_TOT"]
    assert wrapped[1] + COUNTER_MODULUS_WH - wrapped[0] == pytest.approx(during - before, abs=0.002)
    assert faulty("wrap").settings()["400000011D081B70"]["counter_modulus"] == COUNTER_MODULUS_WH


def test_voltage_faults_cross_the_default_limits():
    assert series(faulty("sag"), [150])["VRMS_S"] < 207
    assert series(faulty("swell"), [150])["VRMS_S"] > 253
    lost = series(faulty("lost_phase"), [150])
    assert (lost["VRMS_T"] < 1, lost["IRMS_T"], lost["VRMS_R"] > 207) == (True, 0, True)


def test_counters_follow_power_through_overlapping_faults():
    spans = [("export", 100, 300), ("export", 250, 400), ("lost_phase", 350, 600)]
    fleet = Fleet(
        1, 5, faults=[MeterFault(k, 0, NOON_US + a * SECOND_US, NOON_US + b * SECOND_US) for k, a, b in spans]
    )
    values = series(fleet, np.arange(901))
    watts = total_w(values)[:-1]
    assert (watts < 0).sum() == 300
    assert np.ptp(values["AE_TOT"]) == pytest.approx(watts.clip(0).sum() / 3600, rel=1e-3)
    assert np.ptp(values["AE_EXP_TOT"]) == pytest.approx((-watts).clip(0).sum() / 3600, rel=1e-3)
