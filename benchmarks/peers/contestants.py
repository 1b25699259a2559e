"""Starts the eight processes of each contestant."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.driver import environment_of
from benchmarks.report import BenchmarkError, progress
from benchmarks.usage import Processes
from cinga.deployment import Deployment
from cinga.runtime.pipeline import ProcessPipeline, RunOptions
from pipeline.contracts.stages import SERVICE_NAMES

_CHECKOUT = Path(__file__).resolve().parents[2]
_QUIX_LOCK = Path(__file__).with_name("quix.lock")
_QUIX_HOME = _CHECKOUT / ".venv-quix"
_QUIX_PYTHON = _QUIX_HOME / "bin" / "python"
_STOP_SEC = 30


def install_quix() -> None:
    installed = _QUIX_HOME / _QUIX_LOCK.name
    if not installed.exists() or installed.read_bytes() != _QUIX_LOCK.read_bytes():
        progress(f"installing Quix Streams into {_QUIX_HOME.name}")
        create = [sys.executable, "-m", "venv", "--clear", str(_QUIX_HOME)]
        fill = [str(_QUIX_PYTHON), "-m", "pip", "install", "-q", "--disable-pip-version-check", "-r", str(_QUIX_LOCK)]
        for command in (create, fill):
            if subprocess.run(command, stdout=sys.stderr).returncode:
                raise BenchmarkError("Quix Streams could not be installed")
        installed.write_bytes(_QUIX_LOCK.read_bytes())


@contextmanager
def started(contestant: str, deployment: Deployment, commit_interval_sec: float) -> Iterator[Processes]:
    if contestant == "cinga":
        with ProcessPipeline(deployment, RunOptions()) as pipeline:
            pipeline.supervisor.stop({"console"})
            yield {name: psutil.Process(pid) for name, (pid,) in pipeline.supervisor.pids().items()}
        return
    python = sys.executable if contestant == "floor" else str(_QUIX_PYTHON)
    environment = environment_of(deployment) | {"PYTHONPATH": str(_CHECKOUT), "OPENBLAS_NUM_THREADS": "1"}
    children = {
        service: psutil.Popen(
            [python, "-m", "benchmarks.peers.child", contestant, service, str(commit_interval_sec)],
            stdin=subprocess.PIPE,
            stdout=sys.stderr,
            env=environment,
            cwd=deployment.data_dir,
            process_group=0,
        )
        for service in SERVICE_NAMES
    }
    try:
        yield {service: psutil.Process(child.pid) for service, child in children.items()}
    finally:
        for child in children.values():
            child.stdin.close()
        for child in psutil.wait_procs(list(children.values()), _STOP_SEC)[1]:
            child.kill()
