"""The `commands` part: each command and HTTP route, on a small and on a large input."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import click
import orjson

from benchmarks.driver import Driver, cinga_run, configure, post_all, scratch_deployment, tally_of
from benchmarks.replay import write_log
from benchmarks.report import BenchmarkError, Figures, await_true, progress, say, size_option
from benchmarks.routes import DEVICE, time_console, time_ingest
from benchmarks.timing import Shell, Times, start_timer
from benchmarks.workload import Workload
from cinga.injection import Injector
from cinga.tables import TABLES
from pipeline.bus.partitioner import partition_of
from pipeline.contracts.stages import DEAD_LETTER_TOPIC, TOPICS
from pipeline.ports import Message
from services.ingest.parsing import MAX_PACKETS
from simulator.scenarios.model import FleetPlan, Scenario

_SMALL = 25, 4  # devices, sweeps
_SHARE = 20  # one reading in so many is failed, recorded, or played in a scenario
_SCHEMA = Path(__file__).parents[1] / "fixtures/schemas/device-buffer.schema.json"

_STOPPED = (
    "--help",
    "status",
    "trace 1",
    "trace 1 --json",
    *(f"export {table}{form}" for table in TABLES for form in ("", " --format csv")),
    f"export readings --device {DEVICE}",
    "export readings --from 2025-03-03T09:00:10Z --to 2025-03-03T09:00:20Z",
    "export windows --size 1d",
    f"reprocess --device {DEVICE}",
)
_RUNNING = ("status --json", "trace 1", f"reprocess --device {DEVICE}", "inject slow --stage rule", "inject", "heal")
_WITHOUT_INPUT = (
    "--version",
    "scenario list",
    "scenario run happy-path",
    "scenario run happy-path --live",
    "scenario run --all --junit all.xml --report all.html",
    "simulate --seeds 1..5",
    "demo --unattended",
)


@contextmanager
def _shell(times: Times) -> Iterator[Shell]:
    """With an empty data folder."""
    with scratch_deployment() as scratch:
        yield Shell(replace(scratch, data_dir=scratch.data_dir / "data"), scratch.data_dir, times)


def _write_packets(shell: Shell, workload: Workload, numbers: range) -> None:
    (shell.folder / "packets.jsonl").write_bytes(b"\n".join(map(orjson.dumps, workload.packets(numbers))))


def _fail(shell: Shell, driver: Driver, workload: Workload, readings: int) -> None:
    """Leave so many new readings `permanent_failed`."""
    driver.drain()
    faults = Injector(shell.deployment)
    faults.start({"kind": "fail", "service": "calibration", "retryable": False, "count": readings})
    post_all(driver.running.ingest_url, workload.bodies(driver.next_numbers(readings), MAX_PACKETS), gap_sec=0)
    await_true(lambda: not tally_of(driver.db).unfinished, "the readings to fail")
    faults.heal()
    if (failed := tally_of(driver.db).permanent_failed) != readings:
        raise BenchmarkError(f"{failed} readings failed, where {readings} were to")


def _live_validation_ms(shell: Shell) -> float:
    """It reports only faults, so a bad message at the end of every partition shows when it has caught up."""
    topics = [topic for topic in TOPICS if topic != DEAD_LETTER_TOPIC]
    with closing(shell.deployment.attached().open_bus()) as bus:
        partitions = len(bus.offsets("bench", topics[:1]))
        keys = {partition_of(key.encode(), partitions): key for key in (f"END-{number}" for number in range(100))}
        ends = [(topic, key) for topic in topics for key in keys.values()]
        bus.publish([Message(topic, key.encode(), b"{}") for topic, key in ends])
    return shell.until_ms("validate --live", *(f"{topic}, key {key!r}" for topic, key in ends))


def _time_running(shell: Shell, workload: Workload, readings: int, few: int) -> None:
    """It ends with failed readings in the folder."""
    elapsed_ms = start_timer()
    with cinga_run(shell.deployment, "--devices", "0") as driver:
        shell.times["cinga run: until ready"] = elapsed_ms()
        shell.time(*_RUNNING, note="running")
        shell.times["cinga service ingest: until ready"] = shell.until_ms("service ingest --port 0", '"started"')
        shell.times |= time_ingest(driver, workload, min(readings, MAX_PACKETS))
        _fail(shell, driver, workload, few)
        shell.times |= time_console(driver)  # its last action redrives
        _fail(shell, driver, workload, few)
        shell.time("redrive", note="running")
        _write_packets(shell, workload, driver.next_numbers(few))
        shell.time("replay packets.jsonl", note="running")
        _fail(shell, driver, workload, few)
        shell.times["cinga validate --live: until caught up"] = _live_validation_ms(shell)
        elapsed_ms = start_timer()
    shell.times["cinga run: from SIGTERM to its end"] = elapsed_ms()


def _time_stored(times: Times, workload: Workload, readings: int, few: int) -> None:
    with _shell(times) as shell:
        configure(shell.deployment, workload)
        _write_packets(shell, workload, range(readings))
        shell.time("replay packets.jsonl", *_STOPPED)
        _time_running(shell, workload, readings, few)
        shell.time("redrive")
        fresh = f"run --fresh --devices {workload.devices} --port 0 --console-port 0"
        times["cinga run --fresh --devices N: until ready"] = shell.until_ms(fresh, "Cinga is running")


def _time_files(times: Times, workload: Workload, readings: int, few: int) -> None:
    with _shell(times) as shell:
        write_log(shell.folder / "log.csv", readings)
        shell.time("replay log.csv")
    with _shell(times) as shell:
        configure(shell.deployment, workload)
        _write_packets(shell, workload, range(few))
        shell.time("replay packets.jsonl --record recording.jsonl", "validate recording.jsonl")
        lines = map(orjson.loads, (shell.folder / "recording.jsonl").read_bytes().splitlines())
        buffers = [orjson.dumps(line["value"]) for line in lines if line.get("service") == "window"]
        (shell.folder / "buffers.jsonl").write_bytes(b"\n".join(buffers))
        shutil.copy(_SCHEMA, shell.folder / "schema.json")
        shell.time("validate --schema schema.json buffers.jsonl")
    scenario = Scenario("fleet", fleet=FleetPlan(devices=max(few // 5, 1), readings=5))
    for line in ("scenario run fleet.toml", "scenario run fleet.toml --live"):
        with _shell(times) as shell:
            (shell.folder / "fleet.toml").write_text(scenario.to_toml())
            shell.time(line)


def _time_all(devices: int, sweeps: int) -> Times:
    times: Times = {}
    readings = devices * sweeps
    progress(f"{devices:,} devices, {readings:,} readings")
    for measure in (_time_stored, _time_files):
        measure(times, Workload(devices), readings, max(readings // _SHARE, 1))
    return times


@click.command("commands")
@size_option("--devices", 10_000, "In the large input.")
@size_option("--sweeps", 5, "Readings for each of them.")
def command(devices: int, sweeps: int) -> Figures:
    """Each command and HTTP route, on a small and on a large input."""
    small, large = _time_all(*_SMALL), _time_all(devices, sweeps)
    progress("commands without an input")
    for line in _WITHOUT_INPUT:
        with _shell(small) as shell:
            shell.time(line)
    with _shell(small) as shell:
        small["cinga demo: until the tour begins"] = shell.until_ms("demo", "Console")
    width = max(map(len, small))
    say(f"{'commands: milliseconds, by readings':{width + 2}}{_SMALL[0] * _SMALL[1]:>9,}{devices * sweeps:>9,}")
    for name, small_ms in small.items():
        say(f"  {name:{width}}{small_ms:9,.0f}" + (f"{large[name]:9,.0f}" if name in large else ""))
    return {"commands": {"small_ms": small, "large_ms": large}}
