"""The `embedded` part: the default `cinga run`, with its built-in broker, fakeredis and SQLite."""

import time

import click

from benchmarks.driver import Driver, cinga_run, scratch_deployment, tally_of, warmed_up
from benchmarks.observing import cost_of_observing
from benchmarks.report import Figures, await_true, listing, medians, progress, say, size_option
from benchmarks.usage import Stopwatch, memory_mb
from benchmarks.workload import Workload
from pipeline.times import SECOND_US, SystemClock

_SETTLE_SEC = 2
_LAPS = 3


def _at_rest(driver: Driver, seconds: int) -> float:
    time.sleep(_SETTLE_SEC)
    stopwatch = Stopwatch(driver.processes)
    time.sleep(seconds)
    return stopwatch.read().percent_of_core


def _with_default_fleet(seconds: int) -> Figures:
    started_us = SystemClock().now_us()
    with scratch_deployment() as deployment, cinga_run(deployment) as driver:
        await_true(lambda: tally_of(driver.db).completed, "the first reading")
        with driver.db.read() as tx:
            [(ended_us,)] = tx.query("SELECT min(ended_us) FROM runs")
        return {
            "first_reading_sec": round((ended_us - started_us) / SECOND_US, 2),
            "default_fleet_cpu_percent": _at_rest(driver, seconds),
            "memory_mb": memory_mb(driver.processes),
        }


@click.command("embedded")
@size_option("--devices", 1000, "In the fleet.")
@size_option("--sweeps", 20, "Timed readings for each device, in each of three laps.")
@size_option("--rounds", 8, "Of four short laps, for the cost of tracing and metrics.")
@size_option("--seconds", 10, "For the latency, and for each figure at rest.")
def command(devices: int, sweeps: int, rounds: int, seconds: int) -> Figures:
    """The default `cinga run`: throughput, latency, start-up, memory, idle CPU, and the cost of being observed."""
    workload, readings = Workload(devices), devices * sweeps
    progress("throughput and latency")
    with warmed_up(workload) as driver:
        peak = medians(driver.flood(workload, readings).per_reading(readings) for _ in range(_LAPS))
        latency = driver.latency(workload, peak["readings_per_sec"] / 3, seconds)
        loaded_mb = round(sum(memory_mb(driver.processes).values()))
    progress("with and without tracing and metrics")
    observing = cost_of_observing(workload, rounds)
    progress("start-up and rest")
    with scratch_deployment() as deployment, cinga_run(deployment, "--devices", "0") as driver:
        idle_percent = _at_rest(driver, seconds)
    default = _with_default_fleet(seconds)
    total_mb = round(sum(default["memory_mb"].values()))

    say(f"embedded: {devices:,} devices over HTTP")
    say(f"  {peak['readings_per_sec']:,.0f} readings/s, {peak['cpu_us']:,.0f} us of CPU each; {listing(latency)}")
    say(f"  tracing and metrics: {listing(observing)}")
    say(f"  first reading after {default['first_reading_sec']} s")
    say(f"  {idle_percent} % of a core when idle, {default['default_fleet_cpu_percent']} % with the default fleet")
    say(f"  {total_mb} MB ({listing(default['memory_mb'])}), {loaded_mb} MB under load")
    resting = {"idle_cpu_percent": idle_percent, "total_memory_mb": total_mb, "loaded_memory_mb": loaded_mb}
    return {"embedded": peak | latency | resting | default | {"observing": observing}}
