"""Runs one service in this process: a thread for each worker, and a heartbeat."""

import gc
import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import TypeVar

from cinga import heartbeats
from pipeline.config.file import Config
from pipeline.errors import Outage
from pipeline.ports import Database, Ports
from pipeline.stage import Stage
from pipeline.times import SECOND_US, SystemClock
from pipeline.worker import Worker
from services.ingest.admission import Admission
from simulator.wiring import build_service

log = logging.getLogger(__name__)

T = TypeVar("T")

_WAIT_SEC = 0.25
_ADMISSION_WAIT_SEC = 0.04  # it waits on the bus, and must also notice what intake has stored
_OUTAGE_PAUSE_SEC = 0.25


class Host:
    def __init__(
        self,
        name: str,
        open_ports: Callable[[], Ports],
        open_db: Callable[[], Database],
        config: Config,
        stand_ins: Sequence[Stage],
        stop: threading.Event,
    ) -> None:
        self._stop = stop
        self._clock = SystemClock()
        self._outages: dict[int, str] = {}  # by thread
        self._db = self._when_possible(open_db)
        self.service = self._when_possible(lambda: build_service(name, open_ports, config, stand_ins))
        self._can_write = True

    def serve(self, listener: socket.socket | None = None, token: str | None = None) -> None:
        """Until `stop` is set. Ingest needs the listener."""
        threads = [self._start(self._work, worker) for worker in self.service.workers]
        if listener is not None:
            threads.append(self._start(self._serve_http, listener, token))
        # A batch makes many objects and no cycles, so the collector would mostly search in vain.
        gc.freeze()
        gc.set_threshold(100_000, 10, 10)
        log.info("started")
        with suppress(Outage), self._db.write() as tx:
            heartbeats.forget_old(tx, self._clock.now_us())
        self._beat()
        while not self._stop.wait(heartbeats.INTERVAL_SEC):
            self._beat()
        for thread in threads:
            thread.join()
        with suppress(Outage), self._db.write() as tx:
            heartbeats.sign_off(tx, self.service.name)

    def _start(self, target: Callable[..., None], *arguments: object) -> threading.Thread:
        def run_or_die() -> None:
            try:
                target(*arguments)
            except Exception:
                # Every service is built to start again from the ledger and its offsets; half a service is not.
                log.exception("crashed")
                os._exit(1)

        thread = threading.Thread(target=run_or_die, daemon=True)
        thread.start()
        return thread

    def _work(self, worker: Worker) -> None:
        longest_sec = _ADMISSION_WAIT_SEC if isinstance(worker, Admission) else _WAIT_SEC
        while not self._stop.is_set():
            started_us, due_us = self._clock.now_us(), worker.due_us()
            wait_sec = longest_sec if due_us is None else min(max((due_us - started_us) / SECOND_US, 0), longest_sec)
            try:
                worked = worker.step(wait_sec)
            except Outage as outage:
                self._note_outage(outage)
                self._stop.wait(_OUTAGE_PAUSE_SEC)
                continue
            if self._outages.pop(threading.get_ident(), ""):
                log.info("going on")
            if not worked and self._clock.now_us() - started_us < wait_sec * SECOND_US / 10:
                self._stop.wait(wait_sec)  # this worker has no input to wait on
        worker.close()

    def _serve_http(self, listener: socket.socket, token: str | None) -> None:
        from cinga.runtime.http import serve_app
        from services.ingest.http import Front

        assert self.service.intake
        serve_app(Front(self.service.intake.requests.put, lambda: self._can_write, token).app, listener, self._stop)

    def _beat(self) -> None:
        report = {**asdict(self.service.stats), "waits_for": next(iter([*self._outages.values()]), None)}
        try:
            with self._db.write() as tx:
                heartbeats.beat(tx, self.service.name, report, self._clock.now_us())
            self._can_write = True
        except Outage:
            self._can_write = False

    def _when_possible(self, action: Callable[[], T]) -> T:
        while True:
            try:
                result = action()
            except Outage as outage:
                self._note_outage(outage)
                time.sleep(_OUTAGE_PAUSE_SEC)
                if self._stop.is_set():
                    raise SystemExit from None
            else:
                self._outages.clear()
                return result

    def _note_outage(self, outage: Outage) -> None:
        if threading.get_ident() not in self._outages:
            log.warning("waiting for %s", outage)
        self._outages[threading.get_ident()] = str(outage)
