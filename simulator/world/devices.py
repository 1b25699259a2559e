"""The devices of the virtual world: each posts to ingest, and sends again until it has an answer."""

from collections import deque
from collections.abc import Callable
from functools import partial

from pipeline.times import SECOND_US
from services.ingest.intake import Reply, Request
from simulator.checkers.evidence import Receipt
from simulator.scenarios.traffic import Post
from simulator.world.process import VirtualProcess
from simulator.world.scheduler import Scheduler

_TIMEOUT_US = 30 * SECOND_US
_PAUSE_US = 2 * SECOND_US


class VirtualDevice:
    def __init__(
        self, scheduler: Scheduler, listening: Callable[[], list[VirtualProcess]], receipts: list[Receipt]
    ) -> None:
        self.unanswered: deque[Post] = deque()
        self._scheduler = scheduler
        self._listening = listening
        self._receipts = receipts
        self._attempts = 0
        self._request: object = None  # the one whose answer counts
        self._server: VirtualProcess | None = None

    def send(self, post: Post) -> None:
        self.unanswered.append(post)
        if len(self.unanswered) == 1:
            self._attempt()

    def lose_connection(self, process: VirtualProcess) -> None:
        if process is self._server:
            self._give_up(self._request)

    def _attempt(self) -> None:
        self._attempts += 1
        self._request = request = object()
        if servers := self._listening():
            self._server = self._scheduler.dice.choice(servers)
            self._server.post(Request(self.unanswered[0].body, False, partial(self._hear, request)))
            self._scheduler.after(_TIMEOUT_US, partial(self._give_up, request))
        else:
            self._give_up(request)

    def _give_up(self, request: object) -> None:
        if request is self._request:
            self._request = self._server = None
            self._scheduler.after(_PAUSE_US, self._attempt)

    def _hear(self, request: object, reply: Reply) -> None:
        if reply.status == 503:
            self._give_up(request)
        elif request is self._request:
            self._receipts.append(Receipt(self.unanswered.popleft(), reply.status, reply.body, self._attempts))
            self._request, self._server, self._attempts = None, None, 0
            if self.unanswered:
                self._attempt()
