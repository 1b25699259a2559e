"""A thread with connections of its own, so that a server that is away delays only the requests that need it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TypeVar

from cinga.deployment import Deployment
from cinga.monitor import Monitor
from pipeline.ports import BufferStore, Database

T = TypeVar("T")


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
        return Monitor(self.db, self.deployment.open_bus())
