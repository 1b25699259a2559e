"""Windows depend on the set of readings and the settings, and on nothing else."""

from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from tests.metering.meter import Meter, examples, packet, phases
from tests.metering.oracle import assert_same

randoms = st.randoms(use_true_random=True)


def unruly_packets(random, devices="AB"):
    """Ties, silences, absent values, and a counter that does anything."""
    packets = []
    for device_id in devices:
        seconds, counter = 0, 900
        steps = random.choice([[0, 5, 20, 40], [0, 60, 600, 4000], [600, 900]])
        counted = random.choice([0, 0.3, 1, 1])
        for _ in range(random.randint(20, 90)):
            seconds += random.choice(steps)
            counter = random.choice([counter + 3] * 8 + [counter, counter, counter * 0.95, counter / 3]) % 1000
            shown = random.choice([counter] * 6 + [0, 990]) if random.random() < counted else None
            power = phases("P", *(random.choice([None, *range(-200, 900, 100)]) for _ in "RST"))
            packets.append(packet(seconds, device_id, AE_TOT=shown, IRMS_R=random.random(), **power))
    return packets


@examples(25)
@given(randoms, st.sampled_from(["UTC", "Asia/Kathmandu"]), st.sampled_from([None, 1000]), st.sampled_from([0, 1, 32]))
def test_any_order_batching_and_duplication_gives_the_same_windows(random, zone, modulus, reach):
    settings = {"timezone": zone, "counter_modulus": modulus, "ct_ratio": 3}
    packets = unruly_packets(random)
    expected = Meter(packets, **settings).windows(None)

    arriving = packets + random.choices(packets, k=20)
    cut = random.randrange(len(arriving))
    arriving = random.choice([random.sample(arriving, len(arriving)), arriving[::-1], arriving[cut:] + arriving[:cut]])
    meter = Meter(**settings)
    while arriving:
        size = random.randint(1, 40)
        with patch("services.window._REACH", reach):  # a short one leaves checkpoints behind in a short log
            meter.send(arriving[:size])
        arriving = arriving[size:]
    assert_same(meter.windows(None), expected)


@examples(15)
@given(randoms)
def test_reprocessing_equals_a_fresh_run_though_interrupted_and_repeated(random):
    wrong = {"ct_ratio": 5, "counter_modulus": 1000, "formulas": {"KWH": "AE_TOT / 1000", "OLD": "IRMS_R"}}
    right = {"ct_ratio": 20, "timezone": "Asia/Kathmandu", "max_power_w": 9000, "formulas": {"KW": "P_TOT / 1000"}}
    packets = unruly_packets(random, "A")
    meter, fresh = Meter(packets, **wrong), Meter(packets, **right)
    meter.restart(**right)
    meter.reprocess(slice(random.randrange(len(packets))))
    meter.restart(**right)
    meter.reprocess()
    assert meter.readings() == fresh.readings()
    assert_same(meter.windows(None), fresh.windows(None))


@examples(10)
@given(randoms)
def test_reprocessing_only_the_time_of_a_wrong_ratio_is_enough(random):
    packets = unruly_packets(random, "A")
    first, last = sorted(random.sample(range(len(packets)), 2))
    times = [each["device_time"] for each in packets]
    changes = [{"from": times[first], "ct_ratio": 40}, {"from": times[last], "ct_ratio": 1}]
    meter = Meter(packets)
    meter.restart(changes=changes)
    meter.reprocess(slice(times.index(times[first]), last))
    assert_same(meter.windows(None), Meter(packets, changes=changes).windows(None))


def test_a_late_reading_changes_the_verdict_on_windows_long_closed():
    dipped = [packet(step * 600, AE_TOT=950 + step) for step in range(1, 100)]
    meter = Meter(dipped)
    meter.send([packet(0, AE_TOT=1000), *(packet(60_000 + step * 600, FQ=50) for step in range(40))])
    assert meter.energy_wh() == 49
    assert meter.windows()[30]["flags"] == "dip"
