from random import Random

import pytest

from pipeline.times import to_us
from services.window.report import mark_silent
from tests.adapters.databases import opener
from tests.metering.meter import Meter, at
from tests.metering.test_same_answer import unruly_packets

pytestmark = pytest.mark.real


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kathmandu"])
def test_postgresql_gives_what_sqlite_gives(zone):
    random = Random(1)
    packets = unruly_packets(random, "ABCD")
    packets += random.sample(packets, 5)
    packets[:100] = random.sample(packets[:100], 100)
    settings = {"timezone": zone, "ct_ratio": 3, "rules": {"load": {"variable": "IRMS_R", "above": 2}}}
    with opener() as connect:
        meters = Meter(packets, db=connect(), **settings), Meter(packets, **settings)
        results = []
        for meter in meters:
            meter.reprocess(slice(50))
            with meter.db.write() as tx:
                mark_silent(tx, "AB", meter.clock.now_us())
            ranged = meter.windows(device_id="B", from_us=to_us(at(700)), to_us=to_us(at(5000)))
            results.append((meter.readings(), meter.windows(None), ranged, meter.alarms()))
    assert all(results[0])
    assert results[0] == results[1]
