"""The observer's chores that belong to no run: stray buffers, and retention."""

from pipeline.config.file import Config
from pipeline.ledger.holders import holders_of
from pipeline.ledger.retention import prune_packets, prune_rejects, prune_traces
from pipeline.ports import Ports, Swap
from pipeline.runs import ended_slot, fenced_run
from pipeline.times import seconds_to_us

_DAY_SEC = 86_400


class Housekeeper:
    def __init__(self, ports: Ports, config: Config) -> None:
        self._ports = ports
        self._retention = config.retention
        self._interval_us = seconds_to_us(config.observer.stage_timeout_sec)
        self._due_us = 0
        self._pruned_to: int | None = None  # the stream id at which an unfinished round goes on

    def step(self, wait_sec: float) -> bool:
        now_us = self._ports.clock.now_us()
        if now_us < self._due_us:
            return False
        if self._prune(now_us):
            return True
        self._delete_strays()
        self._due_us = now_us + self._interval_us
        return False

    def due_us(self) -> int:
        return self._due_us

    def close(self) -> None:
        """The housekeeper holds nothing of its own."""

    def _prune(self, now_us: int) -> bool:
        """One short transaction. True if there may be more."""
        before_us = now_us - seconds_to_us(self._retention.ledger_days * _DAY_SEC)
        with self._ports.db.write() as tx:
            pruned_to = prune_packets(tx, before_us, self._pruned_to or 0)
            more = pruned_to is not None or prune_rejects(tx, before_us) or prune_traces(tx, self._retention.traces)
        self._pruned_to = (pruned_to or self._pruned_to) if more else None
        return more

    def _delete_strays(self) -> None:
        """A flush wipes the fences too, so a worker that wakes after one can leave a buffer that no run holds."""
        device_ids = sorted(self._ports.buffers.device_ids())
        if not device_ids:
            return
        # The slots are read before the ledger is: a run that starts or ends in between makes the swap fail.
        slots = self._ports.buffers.read(device_ids)
        with self._ports.db.read() as tx:
            held = {holder.run.device_id for holder in holders_of(tx, device_ids)}
        swaps = [
            Swap(device_id, slot, ended_slot(fenced_run(slot)))
            for device_id, slot in zip(device_ids, slots, strict=True)
            if device_id not in held and slot.buffer is not None
        ]
        if swaps:
            self._ports.buffers.swap(swaps)
