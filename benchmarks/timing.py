"""How long a user waits for a command or a request."""

import subprocess
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

from benchmarks.driver import CINGA, environment_of
from benchmarks.report import BenchmarkError, await_true
from cinga.deployment import Deployment

Times = dict[str, float]  # milliseconds, by what was timed


def start_timer() -> Callable[[], float]:
    """The function returned tells the milliseconds since."""
    started_sec = time.perf_counter()
    return lambda: round((time.perf_counter() - started_sec) * 1000, 1)


def request_ms(url: str, body: bytes | None = None) -> float:
    elapsed_ms = start_timer()
    with urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"})) as response:
        response.read()
    return elapsed_ms()


class Shell:
    """Runs command lines on one deployment, from the folder that has their files, and keeps their times."""

    def __init__(self, deployment: Deployment, folder: Path, times: Times) -> None:
        self.deployment = deployment
        self.folder = folder
        self.times = times

    def time(self, *lines: str, note: str = "") -> None:
        """From the start of each to its end."""
        for line in lines:
            elapsed_ms = start_timer()
            with self._start(line, subprocess.DEVNULL, subprocess.PIPE) as process:
                errors = process.communicate()[1]
            if process.returncode:
                raise BenchmarkError(f"cinga {line}: {errors.decode().strip()[-300:]}")
            self.times[f"cinga {line}{note and ': '}{note}"] = elapsed_ms()

    def until_ms(self, line: str, *texts: str) -> float:
        """For a command that goes on: until it has printed each of the texts. It is then stopped."""
        elapsed_ms, output = start_timer(), self.folder / "output"
        with output.open("wb") as file, self._start(line, file.fileno(), file.fileno()) as process:

            def has_printed() -> bool:
                ended, printed = process.poll() is not None, output.read_text()
                done = all(text in printed for text in texts)
                if ended and not done:
                    raise BenchmarkError(f"cinga {line} ended: {printed.strip()[-300:]}")
                return done

            try:
                await_true(has_printed, f"cinga {line}")
                return elapsed_ms()
            finally:
                process.terminate()

    def _start(self, line: str, stdout: int, stderr: int) -> "subprocess.Popen[bytes]":
        command, environment = [*CINGA, *line.split()], environment_of(self.deployment)
        return subprocess.Popen(
            command, cwd=self.folder, env=environment, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
        )
