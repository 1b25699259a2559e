"""Sends the requests that are due, each to its stage's retry topic, after making sure of its buffer."""

from collections.abc import Sequence
from typing import Any

from observer.lifecycle import Lifecycle
from observer.rebuild import Rebuilder
from pipeline.config.file import ObserverSettings
from pipeline.contracts.buffer import decode_buffer
from pipeline.contracts.stages import REPLACED, RETRY_REQUESTED, retry_headers
from pipeline.messages import Announcer
from pipeline.ports import Message, Ports, Slot, Swap
from pipeline.runs import Run, buffer_of, parse_buffer, stream_of
from pipeline.stage import Stage


class Retries:
    def __init__(self, ports: Ports, settings: ObserverSettings, stages: Sequence[Stage]) -> None:
        self._ports = ports
        self._settings = settings
        self._rebuilder = Rebuilder(ports, stages)

    def send(self, due: Sequence[Lifecycle]) -> list[Run]:
        """Returns the runs that turned out to be over. A request whose buffer changed meanwhile stays due."""
        slots = self._ports.buffers.read([lifecycle.run.device_id for lifecycle in due])
        ready, broken = [], {}
        for lifecycle, slot in zip(due, slots, strict=True):
            if buffer_of(lifecycle.run, slot, lifecycle.passed + 1):
                ready.append(lifecycle)
            else:
                broken[lifecycle] = slot
        restored, over = self._restore(broken) if broken else ([], [])
        now_us = self._ports.clock.now_us()
        announcer = Announcer("observer", now_us)
        requests = {lifecycle: self._request_data(lifecycle) for lifecycle in ready + restored}
        if requests:
            self._ports.bus.publish([_routed(announcer, lifecycle, data) for lifecycle, data in requests.items()])
        for lifecycle, data in requests.items():
            lifecycle.note(RETRY_REQUESTED, data, now_us)
            lifecycle.requested(now_us)
        return over

    def _restore(self, broken: dict[Lifecycle, Slot]) -> tuple[list[Lifecycle], list[Run]]:
        """The slots were read before the ledger is: if a run ends in between, its slot changes and the swap fails."""
        rebuilt = self._rebuilder.rebuild({lifecycle.run: lifecycle.passed + 1 for lifecycle in broken})
        over = [lifecycle.run for lifecycle in broken if lifecycle.run not in rebuilt]
        notices = {each: self._replaced_data(each.run, slot) for each, slot in broken.items() if each.run in rebuilt}
        if not notices:
            return [], over
        now_us = self._ports.clock.now_us()
        announcer = Announcer("observer", now_us)
        self._ports.bus.publish([announcer.message(REPLACED, each.run, data) for each, data in notices.items()])
        swaps = []
        for lifecycle, data in notices.items():
            run = lifecycle.run
            lifecycle.note(REPLACED, data, now_us)
            lifecycle.passed = decode_buffer(rebuilt[run]).state_version - 1
            swaps.append(Swap(run.device_id, broken[lifecycle], Slot(run.trace_id.encode(), rebuilt[run])))
        applied = self._ports.buffers.swap(swaps)
        return [lifecycle for lifecycle, swapped in zip(notices, applied, strict=True) if swapped], over

    def _replaced_data(self, run: Run, slot: Slot) -> dict[str, Any]:
        found = parse_buffer(slot)
        return {
            "old_stream_id": stream_of(found) if found else run.stream_id,
            "new_stream_id": run.stream_id,
            "old_status": "in_progress" if found else "unreadable" if slot.buffer else "missing",
            "stale_timeout_sec": self._settings.stale_timeout_sec,
            "reason": "buffer_mismatch",
        }

    def _request_data(self, lifecycle: Lifecycle) -> dict[str, Any]:
        assert lifecycle.retry
        return {
            "target_stage": lifecycle.awaited.name,
            "retry_count": lifecycle.retry_count,
            "max_retry": self._settings.max_retry,
            "backoff_sec": lifecycle.retry.backoff_sec,
            "reason": lifecycle.retry.reason,
        }


def _routed(announcer: Announcer, lifecycle: Lifecycle, data: dict[str, Any]) -> Message:
    run = lifecycle.run
    headers = retry_headers(run.trace_id, run.stream_id, data)
    message = announcer.message(RETRY_REQUESTED, run, data)
    return message._replace(topic=str(lifecycle.awaited.retry_topic), headers=headers)
