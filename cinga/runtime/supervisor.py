"""Starts processes, restarts those that die, and leaves none behind.

Each child holds the reading end of a pipe from the supervisor, and exits when it closes. That happens however the
supervisor ends, SIGKILL included.
"""

import logging
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO

log = logging.getLogger(__name__)

_WATCH_SEC = 0.1
_STEADY_SEC = 2  # a process that fails sooner than this is restarted ever more slowly
_MAX_RESTART_DELAY_SEC = 5
_STOP_SEC = 8


@dataclass(eq=False)
class Child:
    name: str
    arguments: list[str]  # for `python -m`
    environment: Mapping[str, str] | None = None
    descriptors: Sequence[int] = ()
    process: "subprocess.Popen[bytes]" = field(init=False)
    started_at: float = 0
    early_failures: int = 0
    restart_at: float | None = None
    last_words: str = ""


class Supervisor:
    def __init__(self, write_log: Callable[[str, str], None], on_restart: Callable[[], None]) -> None:
        """`write_log` gets each line that a child prints, with the child's name."""
        self.children: list[Child] = []
        self._write_log = write_log
        self._on_restart = on_restart
        self._held_down: set[str] = set()
        self._lock = threading.RLock()
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def start(self, child: Child) -> Child:
        with self._lock:
            self._spawn(child)
            self.children = [*self.children, child]
        return child

    def pids(self) -> dict[str, list[int]]:
        pids: dict[str, list[int]] = {}
        for child in self.children:
            pids.setdefault(child.name, []).append(child.process.pid)
        return pids

    def signal(self, name: str, number: int) -> None:
        with self._lock:
            for child in self.children:
                if child.name == name:
                    child.process.send_signal(number)

    def hold_down(self, name: str) -> None:
        """Kill the children of this name, and start none again until `let_up`."""
        with self._lock:
            self._held_down.add(name)
            for child in self.children:
                if child.name == name:
                    child.process.kill()
                    child.process.wait()

    def let_up(self, name: str) -> None:
        self._held_down.discard(name)

    def stop(self, names: Collection[str]) -> None:
        self.dismiss([child for child in self.children if child.name in names])

    def dismiss(self, children: Collection[Child]) -> None:
        """Ask these children to stop, and kill those that do not."""
        with self._lock:
            stopping = [child.process for child in children]
            self.children = [child for child in self.children if child not in children]
        for process in stopping:
            process.terminate()
            process.send_signal(signal.SIGCONT)
        deadline = time.monotonic() + _STOP_SEC
        for process in stopping:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))
            process.kill()
            _reap(process)

    def close(self) -> None:
        self._closed.set()
        self.stop({child.name for child in self.children})

    def _spawn(self, child: Child) -> None:
        # -P: a folder of the user's, such as ./services, must not shadow ours.
        # A process group of its own: Ctrl-C reaches the supervisor alone, which then stops the others in order.
        child.process = subprocess.Popen(
            [sys.executable, "-P", "-m", *child.arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=child.environment,
            pass_fds=child.descriptors,
            process_group=0,
        )
        child.started_at, child.restart_at, child.last_words = time.monotonic(), None, ""
        threading.Thread(target=self._relay, args=(child, child.process.stdout), daemon=True).start()

    def _relay(self, child: Child, output: IO[bytes]) -> None:
        with output:
            for line in output:
                child.last_words = line.decode(errors="replace").rstrip()
                self._write_log(child.name, child.last_words)

    def _watch(self) -> None:
        while not self._closed.wait(_WATCH_SEC):
            with self._lock:
                for child in self.children:
                    if child.process.poll() is not None and child.name not in self._held_down:
                        self._restart(child)

    def _restart(self, child: Child) -> None:
        now, status = time.monotonic(), child.process.returncode
        if child.restart_at is None:
            _reap(child.process)
            failed_early = status > 0 and now - child.started_at < _STEADY_SEC
            child.early_failures = child.early_failures + 1 if failed_early else 0
            child.restart_at = now + min(child.early_failures * 0.5, _MAX_RESTART_DELAY_SEC)
            cause = f"signal {-status}" if status < 0 else f"status {status}"
            log.warning("%s ended with %s, and starts again", child.name, cause)
        if now >= child.restart_at:
            self._spawn(child)
            self._on_restart()


def _reap(process: "subprocess.Popen[bytes]") -> None:
    process.wait()
    if process.stdin:
        process.stdin.close()
