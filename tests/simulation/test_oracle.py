"""The checkers' own arithmetic, against figures that do not come from it."""

import numpy as np
import pytest

from simulator.checkers.oracle import Oracle, _synthesized
from simulator.fleet.model import Fleet
from simulator.scenarios.model import parse_scenario
from simulator.scenarios.traffic import plan_traffic
from simulator.world.play import START_US


def test_unbalance_agrees_with_the_published_example():
    volts = dict(zip(("R", "S", "T", "RS", "ST", "TR"), np.array([[462.0], [463.0], [455.0]] * 2), strict=True))
    made = _synthesized(
        {f"{name}_{at}": each for name in ("VRMS", "IRMS", "P", "Q", "S") for at, each in volts.items()}
    )
    assert (made["VRMS_IMB"].round(3), made["VRMS_U2"].round(4)) == (1.087, 1.0914)


@pytest.mark.parametrize("kind", ["glitch", "wrap", "export", "lost-phase"])
def test_the_booked_energy_is_what_the_site_really_imported(kind):
    written = {"fleet": {"devices": 1, "readings": 12}, "faults": [{"kind": kind, "at_sec": 7, "count": 3}]}
    traffic = plan_traffic(parse_scenario("energy", written), START_US)
    times_us = [time_us for _, time_us in traffic.truth]
    sound_meter = Fleet(1, 1, faults=[] if kind in ("glitch", "wrap") else traffic.meter_faults)
    first, last = sound_meter.primary_values([min(times_us), max(times_us)])
    imported_wh = last["AE_TOT"] - first["AE_TOT"]
    for size in ("10m", "1h", "1d"):
        booked_wh = sum(window.energy_wh for key, window in Oracle(traffic).windows.items() if key[1] == size)
        assert booked_wh == pytest.approx(imported_wh, abs=0.05)
