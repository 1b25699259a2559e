"""The times of ingest's and the console's HTTP routes."""

from statistics import median

import orjson

from benchmarks.driver import Driver
from benchmarks.timing import Times, request_ms
from benchmarks.workload import Workload
from cinga.console.actions import ACTIONS
from pipeline.contracts.example import EXAMPLE_PACKET

DEVICE = str(EXAMPLE_PACKET["device_id"])

_REPEATS = 3
_VIEWS = (
    "/", "/static/api.js", "/metrics", "/api/overview", "/api/faults", "/api/journey?stream_id=1", "/api/failures",
    "/api/devices", "/api/devices?find=1B7", f"/api/device?id={DEVICE}", f"/api/device?id={DEVICE}&size=10m",
)  # fmt: skip
_ORDERS = {"inject": {"fault": {"kind": "slow", "service": "rule"}}}


def time_ingest(driver: Driver, workload: Workload, packets: int) -> Times:
    url = driver.running.ingest_url
    [body] = workload.bodies(driver.next_numbers(packets), packets)
    return {"GET /healthz": _get_ms(f"{url}/healthz"), "POST /ingest": request_ms(f"{url}/ingest", body)}


def time_console(driver: Driver) -> Times:
    url = driver.running.console_url
    times = {f"GET {path}": _get_ms(url + path) for path in _VIEWS}
    for name in ACTIONS:
        times[f"POST /api/{name}"] = request_ms(f"{url}/api/{name}", orjson.dumps(_ORDERS.get(name, {})))
    return times


def _get_ms(url: str) -> float:
    return median(request_ms(url) for _ in range(_REPEATS))
