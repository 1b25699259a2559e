"""The `peers` part: the same readings through each contestant, in interleaved rounds.

A lap's packets are stored in the ledger in one transaction. The clock runs from the first admission until every reading
has completed. HTTP is left out, since Quix has no part in it.
"""

from collections.abc import Sequence
from contextlib import closing
from itertools import accumulate
from statistics import median

import click
import psutil

from benchmarks.arena import Arena, real_servers
from benchmarks.driver import cinga_run, configure, tally_of
from benchmarks.peers.contestants import install_quix, started
from benchmarks.peers.floor import record_tapes
from benchmarks.peers.results import Results, check_equal, read_results
from benchmarks.report import BenchmarkError, Figures, await_true, listing, medians, progress, say, size_option
from benchmarks.usage import Processes, Spent, Stopwatch
from benchmarks.workload import Workload
from pipeline.config.file import IngestSettings
from pipeline.ledger.intake import store
from pipeline.ledger.tally import Tally
from pipeline.packet import Packet, Reject
from pipeline.ports import Database
from pipeline.times import SystemClock

PEERS = ("quix_tuned", "quix_idiomatic", "floor")
_SLOW = "quix_idiomatic"
_COMMIT_INTERVALS_SEC = (0.05, 0.07, 0.1)  # the best of a sweep from 0.015 to 0.2 s

Lap = Sequence[Packet | Reject]


def _run_lap(db: Database, packets: Lap, processes: Processes) -> Spent:
    def tally() -> Tally:
        if ended := [name for name, process in processes.items() if process.status() == psutil.STATUS_ZOMBIE]:
            raise BenchmarkError(f"{ended[0]} has ended")
        return tally_of(db)

    with db.write() as tx:
        store(tx, packets, IngestSettings(max_waiting=2 * len(packets)), SystemClock().now_us())
    await_true(lambda: tally().waiting < len(packets), "the first admission")
    stopwatch = Stopwatch(processes)
    await_true(lambda: not tally().unfinished, "the readings to complete")
    return stopwatch.read()


class Race:
    """Three laps. The slow peer warms up on the first and is timed on the second, the others on the third."""

    def __init__(self, arena: Arena, workload: Workload, sweeps: int, commit_interval_sec: float) -> None:
        self._arena = arena
        self._workload = workload
        self.commit_interval_sec = commit_interval_sec
        edges = [0, *accumulate([max(workload.devices // 4, 1), workload.devices, sweeps * workload.devices])]
        self._laps = [workload.parsed(range(edges[lap], edges[lap + 1])) for lap in range(3)]
        self._expected: dict[int, Results] = {}  # by the number of laps

    def prepare_floor(self) -> None:
        progress("taping the traffic for the floor")
        folder = self._arena.fresh().data_dir
        folder.mkdir(exist_ok=True)
        record_tapes(folder, self._workload.metering, self._laps)

    def tune_quix(self, intervals_sec: Sequence[float]) -> None:
        """Keep the commit interval that is quickest on this machine."""
        rates = {}
        for self.commit_interval_sec in intervals_sec:
            progress(f"trying a commit interval of {self.commit_interval_sec} s")
            rates[self.commit_interval_sec] = self.run("quix_tuned", laps=3)["readings_per_sec"]
        self.commit_interval_sec = max(rates, key=rates.__getitem__)

    def run(self, contestant: str, laps: int) -> dict[str, float]:
        """The figures of the last lap. The first run of each length sets the results that the others must have."""
        deployment = self._arena.fresh()
        configure(deployment, self._workload)
        with closing(deployment.open_db()) as db, closing(deployment.open_buffers()) as buffers:
            with started(contestant, deployment, self.commit_interval_sec) as services:
                for packets in self._laps[:laps]:
                    spent = _run_lap(db, packets, {**services, **self._arena.processes})
            results = read_results(db, buffers, self._arena.events())
        check_equal(contestant, results, self._expected.setdefault(laps, results))
        figures = spent.per_reading(len(packets))
        progress(f"{contestant}: {listing(figures)} ({listing(spent.cpu_us_by_process(len(packets)))})")
        return figures | {f"cpu_us_{name}": us for name, us in spent.cpu_us_by_process(len(packets)).items()}


def _over_http(arena: Arena, workload: Workload, sweeps: int, seconds: int) -> Figures:
    deployment, readings = arena.fresh(), sweeps * workload.devices
    configure(deployment, workload)
    with cinga_run(deployment, "--devices", "0", servers=arena.processes) as driver:
        driver.flood(workload, workload.devices)
        peak = driver.flood(workload, readings).per_reading(readings)
        return peak | driver.latency(workload, peak["readings_per_sec"] / 3, seconds)


@click.command("peers")
@size_option("--devices", 4000, "In the fleet.")
@size_option("--sweeps", 6, "Timed readings for each device.")
@size_option("--rounds", 3, "Of every contestant.")
@size_option("--seconds", 10, "Of steady load, for Cinga's latency.")
@click.option("--peer", "peers", type=click.Choice(PEERS), multiple=True, default=PEERS, help="Only these.")
@click.option(
    "--commit-interval",
    "intervals_sec",
    type=click.FloatRange(0.001),
    multiple=True,
    default=_COMMIT_INTERVALS_SEC,
    show_default=True,
    help="Tuned Quix's, in seconds. Of several, the quickest is taken.",
)
def command(
    devices: int, sweeps: int, rounds: int, seconds: int, peers: Sequence[str], intervals_sec: Sequence[float]
) -> Figures:
    """Cinga against Quix Streams and the floor, on real Kafka, Redis and PostgreSQL."""
    workload, contestants = Workload(devices), ["cinga", *peers]
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in contestants}
    with real_servers() as arena:
        install_quix()
        race = Race(arena, workload, sweeps, intervals_sec[0])
        race.prepare_floor()
        race.run("cinga", laps=2)  # sets the slow peer's results, and warms the servers up
        if len(intervals_sec) > 1:
            race.tune_quix(intervals_sec)
        for number in range(rounds):
            progress(f"round {number + 1} of {rounds}")
            for name in reversed(contestants) if number % 2 else contestants:
                runs[name].append(race.run(name, laps=2 if name == _SLOW else 3))
        over_http = _over_http(arena, workload, sweeps, seconds)

    figures: Figures = {name: medians(runs[name]) for name in contestants}
    say(f"peers: {devices:,} devices, medians of {rounds} rounds, results equal")
    for name, own in figures.items():
        rate, cpu_us = own["readings_per_sec"], own["cpu_us"]
        values = own["values_per_sec"] = rate * workload.values_per_reading
        say(f"  {name:15}{rate:7,.0f} readings/s{values:9,.0f} values/s{cpu_us:7,.0f} us of CPU a reading")
    say(f"  Cinga over HTTP: {listing(over_http)}")
    ratios: Figures = {}
    for peer in peers:
        pairs = list(zip(runs["cinga"], runs[peer], strict=True))
        by_rate = median(ours["readings_per_sec"] / theirs["readings_per_sec"] for ours, theirs in pairs)
        by_cpu = median(theirs["cpu_us"] / ours["cpu_us"] for ours, theirs in pairs)
        ratios |= {f"vs_{peer}": round(by_rate, 2), f"vs_{peer}_cpu": round(by_cpu, 2)}
        say(f"  Cinga is {by_rate:.2f}x {peer} by rate, and {by_cpu:.2f}x by CPU time")
    return {
        "peers": figures | {"cinga_over_http": over_http, "quix_commit_interval_sec": race.commit_interval_sec},
        **ratios,
    }
