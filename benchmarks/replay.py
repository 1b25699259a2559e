"""The `replay` part: one meter's log of one-minute steps, through the real command."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
import psutil

from benchmarks.driver import CINGA, environment_of
from benchmarks.report import BenchmarkError, Figures, listing, say, size_option
from cinga.deployment import Deployment
from pipeline.times import SECOND_US, parse_time
from simulator.fleet.model import Fleet

_START_US = parse_time("2023-01-01T00:00:00Z")
_CHUNK_ROWS = 10_000
_VARIABLES = ("VRMS_R", "VRMS_S", "VRMS_T", "IRMS_R", "IRMS_S", "IRMS_T", "P_R", "P_S", "P_T", "FQ", "AE_TOT")


def write_log(path: Path, rows: int) -> None:
    fleet = Fleet(1, seed=1)
    with path.open("w") as log:
        log.write(",".join(("device_id", "device_time", *_VARIABLES)) + "\n")
        for first in range(0, rows, _CHUNK_ROWS):
            minutes = np.arange(first, min(first + _CHUNK_ROWS, rows))
            for packet in fleet.packets(_START_US + minutes * 60 * SECOND_US):
                values = (str(packet["measurements"][name]) for name in _VARIABLES)
                log.write(",".join((packet["device_id"], packet["device_time"], *values)) + "\n")


def _children_cpu_sec() -> float:
    return os.times().children_user + os.times().children_system


def _replay(rows: int) -> dict[str, float]:
    """Start-up is included."""
    with tempfile.TemporaryDirectory() as folder:
        log, data = Path(folder, "log.csv"), Path(folder, "data")
        write_log(log, rows)
        command, environment = [*CINGA, "replay", str(log), "--json"], environment_of(Deployment(data))
        started_sec, cpu_before_sec, peak_bytes = time.perf_counter(), _children_cpu_sec(), 0
        with psutil.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
            # Sampled, because the kernel's own peak for a child starts at its parent's.
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak_bytes = max(peak_bytes, process.memory_info().rss)
                time.sleep(0.05)
            summary = process.stdout.read()
        took_sec = time.perf_counter() - started_sec
        if json.loads(summary or "{}").get("completed") != rows:
            raise BenchmarkError(f"the replay did not complete {rows} rows: {summary!r}")
        return {
            "rows": rows,
            "rows_per_sec": round(rows / took_sec),
            "us_per_row": round(took_sec / rows * 1e6),
            "cpu_us_per_row": round((_children_cpu_sec() - cpu_before_sec) / rows * 1e6),
            "peak_memory_mb": round(peak_bytes / 2**20),
            "stored_mb": round(sum(file.stat().st_size for file in data.rglob("*")) / 2**20),
        }


@click.command("replay")
@size_option("--rows", 30_000, "In the log; a year has 525600.")
def command(rows: int) -> Figures:
    """`cinga replay` of one meter's log, and of its first tenth."""
    tenth = {f"tenth_{name}": figure for name, figure in _replay(max(rows // 10, 1)).items()}
    figures = _replay(rows) | tenth
    say(f"replay: {listing(figures)}")
    return {"replay": figures}
