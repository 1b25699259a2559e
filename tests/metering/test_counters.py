"""A true counter is made first and then damaged, so the right energy is known without judging anything."""

from itertools import accumulate

from hypothesis import given
from hypothesis import strategies as st

from tests.metering import oracle
from tests.metering.meter import Meter, at, examples, packet

MODULUS = 1_000_000
CLEAN_RUN = 12  # readings between two faults


class Log:
    """`rises` are what must be booked: start, end and raw rise."""

    def __init__(self, random):
        self.random = random
        self.readings = [(0, random.randrange(200_000, 800_000))]
        self.rises = []
        self.seconds, self.raw = self.readings[0]

    def _wait(self):
        self.seconds += self.random.choice([10, 60, 60, 450, 1300])

    def show(self, raw, booked):
        since = self.rises[-1][1] if self.rises else 0
        self._wait()
        self.raw = raw
        self.readings.append((self.seconds, raw))
        self.rises.append((since, self.seconds, booked))

    def clean(self, count=CLEAN_RUN):
        for _ in range(count):
            rise = self.random.choice([0, 1, 7, 20])
            self.show(self.raw + rise, rise)

    def glitch(self):
        for _ in range(self.random.randint(1, 5)):
            self._wait()
            # Clear of the true values nearby, or it would be open which of them is the glitch.
            lows = [0, self.raw // 2, self.raw - 300] if self.raw > 1000 else []
            self.readings.append((self.seconds, self.random.choice([*lows, self.raw + 500, 2**32 - 1])))
        self.show(self.raw + 3, 3)

    def dip(self):
        high = self.raw
        if high < 10_000:
            return self.leap()
        for below in sorted(self.random.sample(range(200, high // 11), self.random.randint(6, 20)), reverse=True):
            self.show(high - below, 0)
        return self.show(high + 4, 4)

    def reset(self):
        if self.raw < 10_000:
            self.leap()
            self.clean()
        restart = self.random.randrange(5)
        self.show(restart, restart)
        for _ in range(self.random.choice([0, 3, 15])):
            self.show(restart, 0)
        self.show(restart + 2, 2)

    def leap(self):
        self.show(self.raw + 100_000 if self.raw < 700_000 else self.raw // 2, 0)
        self.show(self.raw + 1, 1)

    def wrap(self):
        self.show(MODULUS - 300, 0)
        self.clean()
        self.show(5, MODULUS + 5 - self.raw)


@examples(40)
@given(
    st.lists(st.sampled_from(["glitch", "dip", "reset", "leap", "wrap"]), min_size=1, max_size=4),
    st.sampled_from(["UTC", "Asia/Kathmandu"]),
    st.randoms(use_true_random=True),
)
def test_each_fault_books_the_true_energy_in_the_right_windows(faults, zone, random):
    log = Log(random)
    for fault in faults:
        log.clean()
        getattr(log, fault)()
    log.clean(random.choice([0, 2, CLEAN_RUN]))
    change_sec = random.randrange(log.seconds)
    packets = [packet(seconds, AE_TOT=raw) for seconds, raw in log.readings]
    if random.random() < 0.5:
        random.shuffle(packets)

    meter = Meter(
        packets,
        timezone=zone,
        counter_modulus=MODULUS if "wrap" in faults else None,
        max_power_w=5e6,
        ct_ratio=20,
        gain={"AE_TOT": 1.5},
        offset={"AE_TOT": 77},
        changes=[{"from": at(change_sec), "ct_ratio": 30}],
    )
    rises = [(start, end, rise * 1.5 * (30 if end >= change_sec else 20)) for start, end, rise in log.rises]
    for size in ("10m", "1h", "1d"):
        oracle.assert_energy(meter.windows(size), oracle.shared(rises, size, zone))
    assert meter.flags() >= set(faults) - {"dip"}


@examples(15)
@given(st.lists(st.tuples(st.integers(1, 5000), st.integers(0, 2000)), min_size=1, max_size=40))
def test_a_sound_counter_is_booked_whole_and_never_flagged(steps):
    times, counts = (list(accumulate(column, initial=0)) for column in zip(*steps, strict=True))
    meter = Meter([packet(seconds, AE_TOT=count, P_TOT=1e5) for seconds, count in zip(times, counts, strict=True)])
    rises = list(zip(times, times[1:], [rise for _, rise in steps], strict=False))
    oracle.assert_energy(meter.windows(), oracle.shared(rises, "10m"))
    assert meter.flags() == set()


def test_two_values_of_one_instant_are_read_as_rising():
    meter = Meter([packet(0, AE_TOT=100), packet(60, AE_TOT=103), packet(60, AE_TOT=102), packet(120, AE_TOT=104)])
    assert (meter.energy_wh(), meter.flags()) == (4, set())


def test_a_dip_to_a_recent_value_is_skipped_rather_than_the_values_since():
    counter = [100, 101, 102, 103, 100.5, 105]
    meter = Meter([packet(step * 600, AE_TOT=raw) for step, raw in enumerate(counter)])
    assert [window["energy_wh"] for window in meter.windows()] == [1, 1, 1, 1, 1, None]
