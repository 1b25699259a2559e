"""A thread with connections of its own, so that a server that is away delays only the requests that need it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from cinga.deployment import Deployment
from cinga.monitor import Monitor
from pipeline.errors import Outage
from pipeline.ledger.tally import Tally
from pipeline.ports import BufferStore, Bus, Database

T = TypeVar("T")

_KAFKA_PATIENCE_SEC = 0.5


class _PromptMonitor(Monitor):
    """Goes without the backlogs while Kafka is slow to answer, since the page that says so must still load."""

    def __init__(self, db: Database, bus: Bus) -> None:
        super().__init__(db, bus)
        self._thread = ThreadPoolExecutor(1)
        self._asked: Future[int] | None = None

    def _backlog(self, service: str, tally: Tally) -> int:
        if self._asked is None or self._asked.done():
            self._asked = self._thread.submit(super()._backlog, service, tally)
            with suppress(TimeoutError):
                return self._asked.result(_KAFKA_PATIENCE_SEC)
        raise Outage("Kafka")


class Lane:
    """Each connection is opened when it is first needed, and again after an `Outage` kept it from opening."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self._thread = ThreadPoolExecutor(1)

    async def run(self, work: Callable[["Lane"], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, self)

    @cached_property
    def db(self) -> Database:
        return self.deployment.open_db()

    @cached_property
    def buffers(self) -> BufferStore:
        return self.deployment.open_buffers()

    @cached_property
    def monitor(self) -> Monitor:
        return _PromptMonitor(self.db, self.deployment.open_bus())
