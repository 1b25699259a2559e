"""A scenario's devices over real HTTP. They share a few connections, and each keeps the order of its posts."""

import threading
from contextlib import closing
from queue import SimpleQueue

from simulator.checkers.evidence import Receipt
from simulator.fleet.client import IngestClient
from simulator.scenarios.traffic import Post

_CONNECTIONS = 16


class _Sender:
    def __init__(self, url: str, receipts: list[Receipt], closed: threading.Event) -> None:
        self.posts: SimpleQueue[Post | None] = SimpleQueue()
        self.sent = self.answered = self.refusals = 0  # the last is of the post in hand
        self._closed = closed
        threading.Thread(target=self._work, args=(url, receipts), daemon=True).start()

    def wait(self, timeout: float, /) -> bool:
        """The client calls this between two attempts."""
        self.refusals += 1
        return self._closed.wait(timeout)

    def _work(self, url: str, receipts: list[Receipt]) -> None:
        with closing(IngestClient(url)) as client:
            while (post := self.posts.get()) and (answer := client.post_until_answered(post.body, self)):
                receipts.append(Receipt(post, answer.status, answer.json(), self.refusals + 1))
                self.answered, self.refusals = self.answered + 1, 0


class Devices:
    def __init__(self, url: str) -> None:
        self.receipts: list[Receipt] = []
        self._url = url
        self._closed = threading.Event()
        self._senders: list[_Sender] = []
        self._sender_of: dict[str, _Sender] = {}

    def send(self, post: Post) -> None:
        if post.device_id not in self._sender_of:
            if len(self._senders) < _CONNECTIONS:
                self._senders.append(_Sender(self._url, self.receipts, self._closed))
            self._sender_of[post.device_id] = self._senders[len(self._sender_of) % _CONNECTIONS]
        sender = self._sender_of[post.device_id]
        sender.sent += 1
        sender.posts.put(post)

    def all_answered(self) -> bool:
        return all(each.answered == each.sent for each in self._senders)

    def all_answered_or_refused(self) -> bool:
        return all(each.answered == each.sent or each.refusals for each in self._senders)

    def close(self) -> None:
        self._closed.set()
        for sender in self._senders:
            sender.posts.put(None)
