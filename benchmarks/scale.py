"""The `scale` part, on real servers: ten times the history, ten times the devices, and three times the load."""

import time
from concurrent.futures import ThreadPoolExecutor

import click

from benchmarks.arena import Arena, real_servers
from benchmarks.driver import PACKETS_PER_REQUEST, Driver, cinga_run, configure, post_all, tally_of
from benchmarks.report import BenchmarkError, Figures, listing, medians, progress, say, size_option
from benchmarks.usage import memory_mb
from benchmarks.workload import Workload
from pipeline.contracts.stages import ESCALATED, SERVICE_NAMES, STEPS, topic_of
from services.ingest.http import RETRY_AFTER_SEC

_FACTOR = 10
_OVERLOAD = 3
_GATEWAYS = 20


class _Pauses(list[float]):
    """A sender's pauses before it posts again. It never gives up."""

    def wait(self, timeout: float, /) -> bool:
        self.append(timeout)
        time.sleep(timeout)
        return False


def _after(driver: Driver, workload: Workload, stored: int, timed: int) -> Figures:
    """The figures of `timed` readings, once the ledger holds `stored`."""
    progress(f"{workload.devices:,} devices, {stored:,} readings stored")
    while missing := stored - tally_of(driver.db).accepted:
        driver.flood(workload, min(missing, timed))  # one long backlog would show as memory that grows with history
    figures = driver.flood(workload, timed).per_reading(timed)
    memory = memory_mb({name: driver.processes[name] for name in SERVICE_NAMES})
    return figures | {f"{name}_mb": mb for name, mb in memory.items()}


def _grow(arena: Arena, devices: int, histories: list[int], timed: int) -> list[Figures]:
    deployment, workload = arena.fresh(), Workload(devices)
    configure(deployment, workload)
    with cinga_run(deployment, "--devices", "0", servers=arena.processes) as driver:
        return [_after(driver, workload, stored, timed) for stored in histories]


def _overload(arena: Arena, devices: int, capacity_per_sec: float, seconds: int) -> Figures:
    """The backlog's limit is two seconds' work, so that a short overload reaches it."""
    progress("overload")
    deployment, workload, pauses = arena.fresh(), Workload(devices), _Pauses()
    configure(deployment, workload)
    config = arena.folder / "overload.toml"
    config.write_text(f"[ingest]\nmax_waiting = {round(2 * capacity_per_sec)}\n")
    offered_per_sec = _OVERLOAD * capacity_per_sec
    readings = round(offered_per_sec * seconds)
    bodies, gap_sec = workload.bodies(range(readings), PACKETS_PER_REQUEST), PACKETS_PER_REQUEST / offered_per_sec
    with cinga_run(deployment, "--devices", "0", "--config", str(config)) as driver:

        def gateway(number: int) -> None:
            time.sleep(number * gap_sec)
            post_all(driver.running.ingest_url, bodies[number::_GATEWAYS], gap_sec * _GATEWAYS, pauses)

        started_sec = time.monotonic()
        with ThreadPoolExecutor(_GATEWAYS) as pool:
            list(pool.map(gateway, range(_GATEWAYS)))
        driver.drain()
        took_sec, tally, events = time.monotonic() - started_sec, tally_of(driver.db), arena.events()
    if tally.completed != readings:
        raise BenchmarkError(f"{tally.completed} of {readings} readings completed")
    return {
        "offered_per_sec": round(offered_per_sec),
        "readings": readings,
        "requests": len(bodies),
        "refused_503": sum(pause >= RETRY_AFTER_SEC for pause in pauses),
        "completed_per_sec": round(readings / took_sec),
        "retries": sum(events.get(step.retry_topic or "", 0) for step in STEPS),
        "escalations": events.get(topic_of(ESCALATED), 0),
    }


def _round(arena: Arena, devices: int, timed: int) -> dict[str, Figures]:
    """The base is timed between the other two, on warm servers, since a machine's speed drifts within minutes."""
    longer = _FACTOR * (devices + timed // 2) - timed // 2  # history is counted at the middle of the timed readings
    [fleet] = _grow(arena, _FACTOR * devices, [_FACTOR * devices], timed)
    base, history = _grow(arena, devices, [devices, longer], timed)
    sizes = {"base": base, "ten_times_history": history, "ten_times_devices": fleet}
    for name, figures in sizes.items():
        figures["time_percent"] = round(100 * base["readings_per_sec"] / figures["readings_per_sec"])
        figures["cpu_percent"] = round(100 * figures["cpu_us"] / base["cpu_us"])
        progress(f"{name}: {listing(figures)}")
    return sizes


@click.command("scale")
@size_option("--devices", 10_000, "In the smaller fleet. The smaller history has one reading of each.")
@size_option("--readings", 30_000, "Timed at each size.")
@size_option("--rounds", 3, "Of every size.")
@size_option("--seconds", 8, "Of overload.")
def command(devices: int, readings: int, rounds: int, seconds: int) -> Figures:
    """Time per reading and memory against devices and history, and overload, on real servers."""
    with real_servers() as arena:
        results = [_round(arena, devices, readings) for _ in range(rounds)]
        sizes = {name: medians(each[name] for each in results) for name in results[0]}
        overload = _overload(arena, devices, max(each["readings_per_sec"] for each in sizes.values()), seconds)
    say(f"scale: from {devices:,} devices and {devices + readings // 2:,} stored readings, medians of {rounds} rounds")
    for name, figures in sizes.items():
        say(f"  {name}: {listing(figures)}")
    say(f"  overload: {listing(overload)}")
    return {"scale": sizes | {"overload": overload}}
