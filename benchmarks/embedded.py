"""The `embedded` part: the default `cinga run`, with its built-in broker, fakeredis and SQLite."""

import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from statistics import median

import click

from benchmarks.driver import Driver, cinga_run, configure, scratch_deployment, tally_of
from benchmarks.report import Figures, await_true, listing, medians, progress, say, size_option
from benchmarks.usage import Stopwatch, memory_mb
from benchmarks.workload import Workload
from pipeline.times import SECOND_US, SystemClock

_SETTLE_SEC = 2


@contextmanager
def _scraped_each_second(driver: Driver) -> Iterator[None]:
    def scrape() -> None:
        while not stop.wait(1):
            with urllib.request.urlopen(f"{driver.running.console_url}/metrics") as response:
                response.read()

    stop, scraper = threading.Event(), threading.Thread(target=scrape)
    scraper.start()
    try:
        yield
    finally:
        stop.set()
        scraper.join()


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


@contextmanager
def _warmed_up(workload: Workload, *, observed: bool) -> Iterator[Driver]:
    """Observed is the default, with /metrics scraped. Otherwise no trace is kept and nobody scrapes."""
    with scratch_deployment() as deployment:
        configure(deployment, workload)
        config = deployment.data_dir / "config.toml"
        config.write_text("" if observed else "[retention]\ntraces = 0\n")
        with cinga_run(deployment, "--devices", "0", "--config", str(config)) as driver:
            driver.flood(workload, 2 * workload.devices)
            with _scraped_each_second(driver) if observed else nullcontext():
                yield driver


@click.command("embedded")
@size_option("--devices", 1000, "In the fleet.")
@size_option("--sweeps", 12, "Timed readings for each device.")
@size_option("--rounds", 5, "Each has one run with tracing and metrics, and one without.")
@size_option("--seconds", 8, "For the latency, and for each figure at rest.")
def command(devices: int, sweeps: int, rounds: int, seconds: int) -> Figures:
    """The default `cinga run`: throughput, latency, start-up, memory, idle CPU, and the cost of being observed."""
    workload, readings = Workload(devices), devices * sweeps
    runs: dict[bool, list[dict[str, float]]] = {True: [], False: []}
    for number in range(rounds):
        for observed in (True, False) if number % 2 else (False, True):
            with _warmed_up(workload, observed=observed) as driver:
                runs[observed].append(driver.flood(workload, readings).per_reading(readings))
            progress(f"{'with' if observed else 'without'} tracing and metrics: {listing(runs[observed][-1])}")
    peak, pairs = medians(runs[True]), list(zip(runs[True], runs[False], strict=True))
    lost = sorted(round(100 * (1 - on["readings_per_sec"] / off["readings_per_sec"]), 1) for on, off in pairs)
    more_cpu = round(median(100 * (on["cpu_us"] / off["cpu_us"] - 1) for on, off in pairs), 1)

    progress("latency, start-up and rest")
    with _warmed_up(workload, observed=True) as driver:
        latency = driver.latency(workload, peak["readings_per_sec"] / 3, seconds)
        loaded_mb = round(sum(memory_mb(driver.processes).values()))
    with scratch_deployment() as deployment, cinga_run(deployment, "--devices", "0") as driver:
        idle_percent = _at_rest(driver, seconds)
    default = _with_default_fleet(seconds)
    total_mb = round(sum(default["memory_mb"].values()))

    say(f"embedded: {devices:,} devices over HTTP, medians of {rounds} rounds")
    say(f"  {peak['readings_per_sec']:,.0f} readings/s, {peak['cpu_us']:,.0f} us of CPU each; {listing(latency)}")
    say(f"  tracing and metrics cost {median(lost):g} % of the rate ({lost[0]} to {lost[-1]}), {more_cpu} % more CPU")
    say(f"  first reading after {default['first_reading_sec']} s")
    say(f"  {idle_percent} % of a core when idle, {default['default_fleet_cpu_percent']} % with the default fleet")
    say(f"  {total_mb} MB ({listing(default['memory_mb'])}), {loaded_mb} MB under load")
    observing = {"observing_cost_percent": median(lost), "observing_cpu_percent": more_cpu}
    resting = {"idle_cpu_percent": idle_percent, "total_memory_mb": total_mb, "loaded_memory_mb": loaded_mb}
    return {"embedded": peak | latency | observing | resting | default}
