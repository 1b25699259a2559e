"""What the three servers share: a folder, ports that last, a certificate, and a process that outlives its starter."""

import os
import shutil
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

HOST = "127.0.0.1"

_START_SEC = 120.0
_STOP_SEC = 30.0
_POLL_SEC = 0.05
_NEW_CERTIFICATE = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-days", "3650"]


class InfraError(Exception):
    """One line for the user."""


def program(name: str, package: str, folder: Path | None = None) -> str:
    if found := shutil.which(name, path=folder):
        return found
    raise InfraError(f"{name} is missing: install the Debian package {package}")


class Server(ABC):
    name: str
    variable: str  # the setting that points Cinga at it
    stop_signal = signal.SIGTERM

    def __init__(self, root: Path) -> None:
        self.folder = root / self.name
        self.data = self.folder / "data"
        self.authority = self.folder / "ca.pem"  # what a client must trust for TLS
        self._log = self.folder / "log"
        self._pid = self.folder / "pid"

    @property
    @abstractmethod
    def address(self) -> str: ...

    @abstractmethod
    def command(self) -> list[str]:
        """Make the data folder if it is missing, and return the command that serves it."""

    @abstractmethod
    def answers(self) -> bool: ...

    def account(self) -> dict[str, Any]:
        """Popen's arguments for running as another user."""
        return {}

    def made_its_folder(self) -> bool:
        """Whether the folder is ours to delete."""
        return (self.folder / ".cinga-infra").exists()

    def make_folder(self) -> None:
        if not self.made_its_folder():
            if self.folder.exists():
                raise InfraError(f"{self.folder} is in the way: set CINGA_INFRA_DIR to an empty folder")
            self.folder.mkdir(parents=True)
            (self.folder / ".cinga-infra").touch()

    def port(self, purpose: str = "client") -> int:
        """Chosen once, so that the address stays the same over restarts."""
        path = self.folder / f"{purpose}.port"
        if not path.exists():
            self.make_folder()
            with socket.create_server((HOST, 0)) as probe:
                path.write_text(str(probe.getsockname()[1]))
        return int(path.read_text())

    def certificate(self) -> Path:
        """The file of the server's key and certificate, signed by an authority that is made for this alone."""
        path, authority_key = self.folder / "server.pem", self.folder / "ca.key"
        if not path.exists():
            new = [program("openssl", "openssl"), *_NEW_CERTIFICATE]
            naming = ["-subj", f"/CN=Throwaway CA of {self.name}", "-addext", "keyUsage=critical,keyCertSign"]
            self.set_up([*new, *naming, "-keyout", authority_key, "-out", self.authority])
            naming = ["-subj", f"/CN={self.name}", "-addext", f"subjectAltName=IP:{HOST}"]
            signing = [f"-CA={self.authority}", f"-CAkey={authority_key}", "-addext", "basicConstraints=CA:FALSE"]
            self.set_up([*new, *naming, *signing, "-keyout", path, "-out", path])
            authority_key.unlink()
        return path

    def process(self) -> psutil.Process | None:
        with suppress(FileNotFoundError, psutil.NoSuchProcess):
            process = psutil.Process(int(self._pid.read_text()))
            # A process id may have been given to another program since.
            if _alive(process) and Path(process.cwd()).is_relative_to(self.folder.resolve()):
                return process
        return None

    def start(self) -> None:
        """Returns once it answers. A server that is running is left alone."""
        if not self.process():
            self.make_folder()
            self._pid.write_text(str(self._spawn(self.command()).pid))
        deadline_sec = time.monotonic() + _START_SEC
        while not self.answers():
            if not self.process() or time.monotonic() > deadline_sec:
                raise InfraError(f"{self.name} did not start: see {self._log}")
            time.sleep(_POLL_SEC)

    def stop(self) -> None:
        if process := self.process():
            process.send_signal(self.stop_signal)
            _wait_for_end([process])
        self.kill()

    def kill(self) -> None:
        """SIGKILL, for the server and its children."""
        family = self._suspend()
        _signal_all(family, signal.SIGKILL)
        _wait_for_end(family)
        self._pid.unlink(missing_ok=True)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """SIGSTOP, for the server and its children. Their connections stay open."""
        family = self._suspend()
        try:
            yield
        finally:
            _signal_all(family, signal.SIGCONT)

    def restart(self) -> None:
        self.stop()
        self.start()

    def restart_empty(self) -> None:
        self.kill()
        shutil.rmtree(self.data, ignore_errors=True)
        self.start()

    def set_up(self, command: Sequence[str | Path]) -> None:
        if self._spawn(command).wait():
            shutil.rmtree(self.data, ignore_errors=True)
            raise InfraError(f"{self.name} could not be set up: see {self._log}")

    def _suspend(self) -> list[psutil.Process]:
        if not (process := self.process()):
            return []
        process.suspend()  # first, so that it starts no more children
        children = process.children(recursive=True)
        _signal_all(children, signal.SIGSTOP)
        return [*children, process]

    def _spawn(self, command: Sequence[str | Path]) -> psutil.Popen:
        with self._log.open("ab") as log:
            return psutil.Popen(
                command,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self.account(),
            )


def _alive(process: psutil.Process) -> bool:
    with suppress(ChildProcessError):
        os.waitpid(process.pid, os.WNOHANG)
    try:
        # A zombie holds its sockets and locks until its last thread has gone.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False


def _signal_all(processes: Sequence[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def _wait_for_end(processes: Sequence[psutil.Process]) -> None:
    deadline_sec = time.monotonic() + _STOP_SEC
    while any(map(_alive, processes)) and time.monotonic() < deadline_sec:
        time.sleep(_POLL_SEC)
