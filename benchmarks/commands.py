"""The `commands` part: each command and HTTP route, on a small and on a large data folder."""

import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from statistics import median

import click
import orjson

from benchmarks.driver import CINGA, Driver, cinga_run, configure, environment_of, scratch_deployment
from benchmarks.report import BenchmarkError, Figures, progress, say, size_option
from benchmarks.workload import Workload
from cinga.deployment import Deployment
from cinga.tables import TABLES
from pipeline.contracts.example import EXAMPLE_PACKET
from services.ingest.parsing import MAX_PACKETS

_DEVICE = str(EXAMPLE_PACKET["device_id"])
_SMALL = 25, 4  # devices, sweeps
_RECORDED_SHARE = 20  # a recording has 15 lines for each reading
_REPEATS = 3

_STOPPED = (
    "--help",
    "status",
    "trace 1",
    *(f"export {table}" for table in TABLES),
    f"export readings --device {_DEVICE}",
    "redrive",
    f"reprocess --device {_DEVICE}",
)
_RUNNING = ("status --json", "inject slow --stage rule", "heal")
_WITHOUT_DATA = ("scenario list", "scenario run happy-path", "simulate --seeds 1..5")
_VIEWS = (
    "/", "/static/api.js", "/metrics", "/api/overview", "/api/faults", "/api/journey?stream_id=1", "/api/failures",
    "/api/devices", "/api/devices?find=1B7", f"/api/device?id={_DEVICE}", f"/api/device?id={_DEVICE}&size=10m",
)  # fmt: skip
_ACTIONS: dict[str, object] = {
    "example": {},
    "release": {},
    "resend": {},
    "inject": {"fault": {"kind": "slow", "service": "rule"}},
    "heal": {},
    "redrive": {},
}


def _milliseconds(action: Callable[[], object]) -> float:
    started_sec = time.perf_counter()
    action()
    return round((time.perf_counter() - started_sec) * 1000, 1)


def _command_ms(deployment: Deployment, *arguments: str | Path) -> float:
    def run() -> None:
        environment = environment_of(deployment)
        done = subprocess.run([*CINGA, *arguments], env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        if done.returncode:
            raise BenchmarkError(f"cinga {arguments[0]}: {done.stderr.decode().strip()[-300:]}")

    return _milliseconds(run)


def _commands_ms(deployment: Deployment, lines: Iterable[str]) -> dict[str, float]:
    return {f"cinga {line}": _command_ms(deployment, *line.split()) for line in lines}


def _request(url: str, body: bytes | None = None) -> None:
    with urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"})) as response:
        response.read()


def _routes_ms(driver: Driver, workload: Workload, packets: int) -> dict[str, float]:
    ingest, console = driver.running.ingest_url, driver.running.console_url.rstrip("/")
    urls = {"/healthz": f"{ingest}/healthz", **{path: console + path for path in _VIEWS}}
    times = {
        f"GET {path}": median(_milliseconds(partial(_request, url)) for _ in range(_REPEATS))
        for path, url in urls.items()
    }
    [body] = workload.bodies(driver.next_numbers(packets), packets)
    times["POST /ingest"] = _milliseconds(partial(_request, f"{ingest}/ingest", body))
    driver.drain()
    for name, order in _ACTIONS.items():
        times[f"POST /api/{name}"] = _milliseconds(partial(_request, f"{console}/api/{name}", orjson.dumps(order)))
    return times


def _write_packets(deployment: Deployment, workload: Workload, readings: int) -> Path:
    configure(deployment, workload)
    path = deployment.data_dir / "packets.jsonl"
    path.write_bytes(b"\n".join(map(orjson.dumps, workload.packets(range(readings)))))
    return path


def _time_all(devices: int, sweeps: int) -> dict[str, float]:
    workload, readings = Workload(devices), devices * sweeps
    progress(f"{devices:,} devices, {readings:,} readings")
    with scratch_deployment() as deployment:
        times = {"cinga replay": _command_ms(deployment, "replay", _write_packets(deployment, workload, readings))}
        times |= _commands_ms(deployment, _STOPPED)
        started_sec = time.perf_counter()
        with cinga_run(deployment, "--devices", "0") as driver:
            times["cinga run"] = round((time.perf_counter() - started_sec) * 1000, 1)
            times |= _commands_ms(deployment, _RUNNING) | _routes_ms(driver, workload, min(readings, MAX_PACKETS))
    with scratch_deployment() as deployment:
        recording = deployment.data_dir / "recording.jsonl"
        packets = _write_packets(deployment, workload, max(readings // _RECORDED_SHARE, 1))
        times["cinga replay --record"] = _command_ms(deployment, "replay", packets, "--record", recording)
        times["cinga validate"] = _command_ms(deployment, "validate", recording)
    return times


@click.command("commands")
@size_option("--devices", 10_000, "In the large data folder.")
@size_option("--sweeps", 5, "Readings for each of them.")
def command(devices: int, sweeps: int) -> Figures:
    """Each command and HTTP route, on a small and on a large data folder."""
    small, large = _time_all(*_SMALL), _time_all(devices, sweeps)
    with scratch_deployment() as deployment:
        small |= _commands_ms(deployment, _WITHOUT_DATA)
    say(f"{'commands: milliseconds, by readings stored':56}{_SMALL[0] * _SMALL[1]:>9,}{devices * sweeps:>9,}")
    for name, small_ms in small.items():
        say(f"  {name:54}{small_ms:9,.0f}" + (f"{large[name]:9,.0f}" if name in large else ""))
    return {"commands": {"small_ms": small, "large_ms": large}}
