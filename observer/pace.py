"""Tells a stage that is down or behind from one that has lost a reading, by its group's offsets alone.

So a stage needs no heartbeat, and may be anyone's implementation.
"""

from pipeline.contracts.stages import INPUTS, group_of
from pipeline.ports import Bus


class Pace:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._marks: dict[str, dict[tuple[str, int], int]] = {}

    def keeps_up(self, service: str) -> bool:
        """Whether the service has finished all that was waiting for it when it last kept up.

        A busy service always has some lag, so each yes sets a new mark, and the next yes needs that mark passed.
        """
        offsets = self._bus.offsets(group_of(service), tuple(INPUTS[service]))
        ends = {place: end for place, (_, end) in offsets.items()}
        marks = self._marks.setdefault(service, ends)
        # A broker that came back empty ends before the mark.
        passed = all(committed >= min(marks.get(place, 0), end) for place, (committed, end) in offsets.items())
        if passed:
            self._marks[service] = ends
        return passed

    def forget(self, service: str) -> None:
        """Nobody waits for this service now, and an old mark would say nothing of it later."""
        self._marks.pop(service, None)
