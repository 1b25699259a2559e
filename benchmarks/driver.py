"""`cinga run` as a user starts it, and load on it over HTTP."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import psutil

from benchmarks.report import BenchmarkError, await_true
from benchmarks.usage import Processes, Spent, Stopwatch
from benchmarks.workload import Workload
from cinga.data_folder import Running
from cinga.deployment import Deployment
from pipeline.config.versions import register
from pipeline.ledger.tally import Tally, read_tally
from pipeline.ports import Database
from pipeline.times import SystemClock
from simulator.fleet.client import IngestClient, Stop

CINGA = (sys.executable, "-m", "cinga")
PACKETS_PER_REQUEST = 500

_PACED_REQUESTS_PER_SEC = 50
_LATENCIES = "SELECT ended_us - received_us FROM runs JOIN packets USING (stream_id) WHERE stream_id > ?"


def environment_of(deployment: Deployment) -> dict[str, str]:
    """With this deployment's settings, and none of the user's own."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("CINGA_")}
    given = {"DATA_DIR": deployment.data_dir, "KAFKA": deployment.kafka, "REDIS": deployment.redis, "DB": deployment.db}
    return kept | {f"CINGA_{name}": str(value) for name, value in given.items() if value}


def tally_of(db: Database) -> Tally:
    with db.read() as tx:
        return read_tally(tx)


def configure(deployment: Deployment, workload: Workload) -> None:
    with closing(deployment.open_db(create=True)) as db:
        register(db, workload.metering, SystemClock().now_us())


@contextmanager
def scratch_deployment() -> Iterator[Deployment]:
    with tempfile.TemporaryDirectory(prefix="cinga-bench-") as folder:
        yield Deployment(Path(folder))


def post_all(url: str, bodies: Sequence[bytes], gap_sec: float, pausing: Stop | None = None) -> None:
    """One after the other, each no sooner than it is due."""
    started_sec = time.monotonic()
    with closing(IngestClient(url)) as client:
        for number, body in enumerate(bodies):
            time.sleep(max(started_sec + number * gap_sec - time.monotonic(), 0))
            answer = client.post_until_answered(body, pausing)
            if not answer or answer.status != 202 or answer.json()["rejected"]:
                raise BenchmarkError(f"ingest answered {answer}")


class Driver:
    def __init__(self, running: Running, db: Database, processes: Processes) -> None:
        self.running = running
        self.db = db
        self.processes = processes

    def flood(self, workload: Workload, readings: int) -> Spent:
        """Post the workload's next readings as fast as they are taken. Timed until the last has completed."""
        bodies = workload.bodies(self.next_numbers(readings), PACKETS_PER_REQUEST)
        stopwatch = Stopwatch(self.processes)
        post_all(self.running.ingest_url, bodies, gap_sec=0)
        self.drain()
        return stopwatch.read()

    def latency(self, workload: Workload, readings_per_sec: float, seconds: int) -> dict[str, float]:
        """At a steady rate: from when ingest stores a reading to when its run has ended."""
        packets_each = max(round(readings_per_sec / _PACED_REQUESTS_PER_SEC), 1)
        numbers = self.next_numbers(round(readings_per_sec * seconds))
        post_all(self.running.ingest_url, workload.bodies(numbers, packets_each), packets_each / readings_per_sec)
        self.drain()
        with self.db.read() as tx:
            p50_us, p99_us = np.percentile(tx.query(_LATENCIES, numbers.start), [50, 99])
        return {"at_readings_per_sec": round(readings_per_sec), "p50_ms": p50_us // 1000, "p99_ms": p99_us // 1000}

    def next_numbers(self, readings: int) -> range:
        accepted = tally_of(self.db).accepted
        return range(accepted, accepted + readings)

    def drain(self) -> None:
        await_true(lambda: not tally_of(self.db).unfinished, "the backlog to drain")
        if failed := tally_of(self.db).permanent_failed:
            raise BenchmarkError(f"{failed} readings failed")


@contextmanager
def cinga_run(deployment: Deployment, *options: str, servers: Processes | None = None) -> Iterator[Driver]:
    """Yields once the command has greeted. `servers` are outside ones, whose CPU time is to count."""
    command = [*CINGA, "run", "--port", "0", "--console-port", "0", *options]
    deployment.data_dir.mkdir(parents=True, exist_ok=True)
    output = deployment.data_dir / "output"
    with output.open("wb") as file:
        process = psutil.Popen(command, stdout=file, stderr=subprocess.STDOUT, env=environment_of(deployment))
    try:
        await_true(lambda: process.poll() is not None or "curl" in output.read_text(), "cinga run")
        running = deployment.running()
        if running is None:
            raise BenchmarkError(f"cinga run ended: {output.read_text()}")
        children = {name: psutil.Process(pid) for name, (pid,) in running.pids.items()}
        with closing(deployment.open_db()) as db:
            yield Driver(running, db, {"supervisor": psutil.Process(process.pid), **children, **(servers or {})})
    finally:
        process.terminate()
        process.wait()


@contextmanager
def warmed_up(workload: Workload, config_text: str = "") -> Iterator[Driver]:
    """The embedded default, without a fleet of its own, after two sweeps of the workload."""
    with scratch_deployment() as deployment:
        configure(deployment, workload)
        config = deployment.data_dir / "config.toml"
        config.write_text(config_text)
        with cinga_run(deployment, "--devices", "0", "--config", str(config)) as driver:
            driver.flood(workload, 2 * workload.devices)
            yield driver
