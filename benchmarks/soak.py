"""A live pipeline under steady load, with a SIGKILL every few seconds: `python -m benchmarks.soak --minutes 10`.

It is a real `cinga run` under the default settings. The victims are the eight services and the two embedded servers.
The supervisor and the console are spared, so a leak in either has the whole run in which to show.
"""

import random
import sys
import tempfile
import time
import urllib.request
from collections import Counter, defaultdict
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import click
import orjson
import psutil

from benchmarks.driver import cinga_run, tally_of
from cinga.data_folder import Running
from cinga.deployment import Deployment
from cinga.live_scenario.devices import Devices
from cinga.runtime.logs import crashes_in
from cinga.waiting import poll
from pipeline.config.versions import register
from pipeline.contracts.stages import SERVICE_NAMES
from pipeline.ledger.tally import read_tally
from pipeline.ports import Database
from pipeline.times import SystemClock
from simulator.checkers import nothing_lost, once, outages, same_answer
from simulator.checkers.evidence import Evidence
from simulator.checkers.verdict import Checker, judge
from simulator.scenarios.director import Course
from simulator.scenarios.model import MAX_READINGS, FleetPlan, Scenario
from simulator.scenarios.traffic import Traffic, plan_traffic

VICTIMS = (*SERVICE_NAMES, "broker", "redis")
KILL_GAP_SEC = (2, 5)
MAX_GROWTH = 1.1  # room for SQLite's page cache, which fills up to a fixed size
_WARM_SEC = 5  # a younger process is still importing
_DRAIN_SEC = 600
_CHECKS: dict[str, Checker] = {
    "lost": nothing_lost.check,
    "doubled": once.check,
    "escalated": outages.check,
    "wrong": same_answer.check,
    "left_behind": lambda evidence: evidence.buffers_left,
    "crashed": lambda evidence: evidence.errors,
}


class Memory:
    """Peak resident size, by process name. The second quarter of the run is `early`, and the last is `late`."""

    def __init__(self) -> None:
        self._samples_mb: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))

    def sample(self, pids: dict[str, list[int]], progress: float) -> None:
        for name in ("supervisor", "console", *SERVICE_NAMES):
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(pids[name][0])
                if time.time() - process.create_time() > _WARM_SEC and (size := process.memory_info().rss):
                    self._samples_mb[name][min(int(progress * 4), 3)].append(size / 1e6)

    def early_and_late_mb(self) -> dict[str, tuple[float, float]]:
        return {
            name: (round(max(quarters[1]), 1), round(max(quarters[3]), 1))
            for name, quarters in self._samples_mb.items()
            if quarters[1] and quarters[3]
        }


def _running(deployment: Deployment) -> Running:
    if running := deployment.running():
        return running
    raise click.ClickException(f"the supervisor died: see {deployment.data_dir}")


def _batter(deployment: Deployment, pid: int, traffic: Traffic, devices: Devices, seed: int) -> dict[str, Any]:
    dice, memory, kills = random.Random(seed), Memory(), Counter[str]()
    started_at, sample_sec, kill_sec = time.monotonic(), 0.0, dice.uniform(*KILL_GAP_SEC)
    for post in traffic.posts:
        time.sleep(max(started_at + post.at_sec - time.monotonic(), 0))
        devices.send(post)
        if post.at_sec >= sample_sec:
            running, sample_sec = _running(deployment), post.at_sec + 1
            memory.sample({**running.pids, "supervisor": [pid]}, post.at_sec / traffic.posts[-1].at_sec)
            with suppress(OSError):
                urllib.request.urlopen(f"{running.console_url}/metrics", timeout=0.2).close()
        if post.at_sec >= kill_sec:
            victim, kill_sec = dice.choice(VICTIMS), kill_sec + dice.uniform(*KILL_GAP_SEC)
            with suppress(psutil.NoSuchProcess):
                if (process := psutil.Process(_running(deployment).pids[victim][0])).ppid() == pid:
                    process.kill()
                    kills[victim] += 1
    return {"kills": kills.total(), "kills_by_victim": kills, "rss_mb_early_and_late": memory.early_and_late_mb()}


def _drain(db: Database, devices: Devices) -> float:
    started_at = time.monotonic()
    poll(lambda: devices.all_answered() and not tally_of(db).unfinished, _DRAIN_SEC, every_sec=0.2)
    return round(time.monotonic() - started_at, 1)


def soak(data_dir: Path, plan: FleetPlan, seed: int) -> dict[str, Any]:
    deployment, scenario, clock = Deployment(data_dir), Scenario("soak", seed=seed, fleet=plan), SystemClock()
    course = Course(clock.now_us())
    traffic = plan_traffic(scenario, course.start_us)
    with (
        cinga_run(deployment, "--devices", "0") as driver,
        closing(Devices(driver.running.ingest_url)) as devices,
        closing(deployment.attached().open_buffers()) as buffers,
    ):
        db, pid = driver.db, driver.processes["supervisor"].pid
        register(db, traffic.metering, clock.now_us())
        report = _batter(deployment, pid, traffic, devices, seed)
        report["drain_sec"] = _drain(db, devices)
        course.ended_us, errors = clock.now_us(), crashes_in(data_dir / "cinga.log")
        with db.read() as tx:
            evidence = Evidence(scenario, traffic, course, [], devices.receipts, [], tx, buffers.device_ids(), errors)
            problems = dict(judge(evidence, _CHECKS))
            tally = read_tally(tx)
    sizes_mb = report["rss_mb_early_and_late"]
    problems["grown"] = tuple(name for name, (early, late) in sizes_mb.items() if late > early * MAX_GROWTH)
    counts = {"sent": len(traffic.truth), "completed": tally.completed, "resent": tally.duplicates}
    return {"passed": not any(problems.values()), **counts, **problems, **report}


@click.command(help=__doc__)
@click.option("--minutes", type=click.FloatRange(0.25, 600), default=10, show_default=True)
@click.option(
    "--devices", type=click.IntRange(1, 10_000), default=25, show_default=True, help="Each reports every 1 s."
)
@click.option("--seed", type=click.IntRange(0), default=1, show_default=True, help="Of the fleet and the kills.")
def main(minutes: float, devices: int, seed: int) -> None:
    readings = round(minutes * 60)
    if devices * readings > MAX_READINGS:
        raise click.UsageError(f"a soak may have {MAX_READINGS:,} readings in all: lower --devices or --minutes")
    data_dir = Path(tempfile.mkdtemp(prefix="cinga-soak-"))
    click.echo(f"Soaking for {minutes:g} min. The data is kept in {data_dir}.", err=True)
    report = soak(data_dir, FleetPlan(devices=devices, readings=readings, every_sec=1, step_sec=10), seed)
    click.echo(orjson.dumps({"minutes": minutes, **report}))
    sys.exit(0 if report["passed"] else 1)


if __name__ == "__main__":
    main()
