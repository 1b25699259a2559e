"""The runs that are owed a retry, by when it is due. A step looks only at the front, however many devices fail."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count

from observer.lifecycle import Lifecycle


class RetryQueue:
    def __init__(self) -> None:
        self._heap: list[tuple[int, int, Lifecycle]] = []
        self._numbers = count()
        self._due: dict[Lifecycle, None] = {}

    def add(self, lifecycle: Lifecycle, due_us: int) -> None:
        heappush(self._heap, (due_us, next(self._numbers), lifecycle))

    def next_us(self, latest_us: int) -> int:
        """When the next retry is due, or `latest_us` if that is sooner."""
        if self._due:
            return 0
        return min(self._heap[0][0], latest_us) if self._heap else latest_us

    def due(self, now_us: int, is_open: Callable[[Lifecycle], bool]) -> list[Lifecycle]:
        """A run stays here until its retry has gone out, or has become needless."""
        while self._heap and self._heap[0][0] <= now_us:
            self._due[heappop(self._heap)[2]] = None
        self._due = {each: None for each in self._due if each.retry and each.retry.due_us <= now_us and is_open(each)}
        return list(self._due)
