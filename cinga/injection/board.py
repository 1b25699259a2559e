"""The control file: which faults are on, and how often each has fired. It lasts as long as one `cinga run`.

A change replaces the whole file under a lock. So a reader needs no lock, and one `fstat` tells it that nothing is new.
"""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import orjson

from pipeline.times import SECOND_US, SystemClock
from simulator.faults.base import Aimed, Fault, Firing
from simulator.faults.registry import parse_fault

NO_LIMIT_US = 2**62


@dataclass
class Injection:
    id: int
    written: dict[str, Any]
    start_us: int
    fired: int = 0
    runs: list[str | None] = field(default_factory=list)  # those that a sticky trap has caught
    held_until_us: int = 0
    frozen: list[tuple[int, int]] = field(default_factory=list)  # process ids, each with its time to wake
    healed: bool = False  # an act that has yet to be undone
    error: str | None = None  # why an act could not be done

    @cached_property
    def fault(self) -> Fault:
        return parse_fault(self.written)

    @property
    def text(self) -> str:
        return str(self.fault)

    @property
    def holding(self) -> bool:
        """Whether it keeps a worker or an event waiting at this moment."""
        return SystemClock().now_us() < self.held_until_us

    @property
    def spent(self) -> bool:
        return isinstance(self.fault, Aimed) and self.fault.is_spent(self.fired)

    @property
    def expired(self) -> bool:
        elapsed_sec = self.elapsed_sec(SystemClock().now_us())
        return elapsed_sec > self.fault.at_sec and not self.fault.covers(elapsed_sec)

    def elapsed_sec(self, now_us: int) -> float:
        return (now_us - self.start_us) / SECOND_US


@dataclass
class State:
    version: int = 1
    services: list[str] = field(default_factory=list)  # that this run supervises
    devices: int = 0  # that it simulates
    protected: list[str] = field(default_factory=list)  # outside servers, which no fault may touch
    cut: dict[str, list[int]] = field(default_factory=dict)  # outside servers that are cut off, with their ports
    # In a live scenario the faults' clock stops at each limit until the pipeline has caught up, and so falls behind.
    limit_us: int = NO_LIMIT_US
    slip_us: int = 0
    last_id: int = 0
    injections: list[Injection] = field(default_factory=list)

    def now_us(self) -> int:
        return min(SystemClock().now_us() - self.slip_us, self.limit_us)

    def frozen_pids(self) -> set[int]:
        now_us = self.now_us()
        return {pid for each in self.injections for pid, until_us in each.frozen if now_us < until_us}

    def find(self, injection_id: int) -> Injection | None:
        return next((each for each in self.injections if each.id == injection_id), None)

    def add(self, fault: Fault, start_us: int) -> Injection:
        self.last_id += 1
        self.injections.append(Injection(self.last_id, fault.written(), start_us))
        return self.injections[-1]

    def remove(self, injection_id: int) -> None:
        self.injections = [each for each in self.injections if each.id != injection_id]


def _parse(text: bytes) -> State:
    written = orjson.loads(text)
    return State(**written | {"injections": [Injection(**each) for each in written["injections"]]})


def _dump(state: State) -> bytes:
    injections = [{name: getattr(each, name) for name in each.__dataclass_fields__} for each in state.injections]
    return orjson.dumps(vars(state) | {"injections": injections})


class Board:
    def __init__(self, data_dir: Path) -> None:
        self.state = State()  # as of the last `look`
        self._path = data_dir / "faults.json"
        self._firings_path = data_dir / "firings.jsonl"
        self._seen: IO[bytes] | None = None
        self._looking = threading.Lock()

    def open(self, state: State) -> None:
        self._firings_path.unlink(missing_ok=True)
        self._write(_dump(state))

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)

    def look(self) -> State:
        """Not to be changed: see `edit`."""
        with self._looking:
            if self._seen is None or not os.fstat(self._seen.fileno()).st_nlink:
                self.close()
                try:
                    self._seen = self._path.open("rb")
                    self.state = _parse(self._seen.read())
                except FileNotFoundError:
                    self.state = State()
            return self.state

    @contextmanager
    def edit(self) -> Iterator[State]:
        with self._path.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                before = self._path.read_bytes()
            except FileNotFoundError:  # the run has ended
                yield State()
                return
            state = _parse(before)
            yield state
            if (after := _dump(state)) != before:
                self._write(after)

    def note(self, firing: Firing) -> None:
        with self._firings_path.open("ab") as file:
            file.write(orjson.dumps(firing._asdict(), option=orjson.OPT_APPEND_NEWLINE))

    def firings(self) -> list[Firing]:
        """Those of a run that is recorded. Each names its injection by id."""
        lines = self._firings_path.read_bytes().splitlines() if self._firings_path.exists() else []
        return [Firing(**orjson.loads(line)) for line in lines]

    def close(self) -> None:
        if self._seen:
            self._seen.close()
            self._seen = None

    def _write(self, text: bytes) -> None:
        draft = self._path.with_suffix(".tmp")
        draft.write_bytes(text)
        draft.replace(self._path)
