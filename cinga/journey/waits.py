"""One sentence on what a reading that is not moving waits for."""

from dataclasses import dataclass

from cinga.deployment import Deployment
from cinga.heartbeats import live_heartbeats
from cinga.injection import Injector
from observer.lifecycle import Lifecycle
from pipeline.config.file import ObserverSettings
from pipeline.ledger.holders import Holder
from pipeline.ports import Transaction
from pipeline.times import SECOND_US, SystemClock

_ANY_TIMERS = ObserverSettings()


def lifecycle_of(holder: Holder) -> Lifecycle:
    """What the observer has saved of an open run. Its timers are not saved, and mean nothing here."""
    return Lifecycle(holder, _ANY_TIMERS, 0, 0)


@dataclass
class Waits:
    now_us: int
    outages: dict[str, str | None]  # for each service that is alive, the server that it waits for
    held: set[str | None]  # the services that an injected fault keeps from their work

    @classmethod
    def read(cls, tx: Transaction, deployment: Deployment) -> "Waits":
        now_us = SystemClock().now_us()
        outages = {each.service: each.report["waits_for"] for each in live_heartbeats(tx, now_us)}
        held = {getattr(each.fault, "service", None) for each in Injector(deployment).active() if each.holding}
        return cls(now_us, outages, held)

    def of_open_run(self, lifecycle: Lifecycle) -> str:
        stage = lifecycle.awaited.name
        if lifecycle.ending:
            return self._trouble("observer") or "Has ended, and waits for the observer to clean up."
        if lifecycle.retry:
            left_sec = max(lifecycle.retry.due_us - self.now_us, 0) / SECOND_US
            waits = f"Failed at {stage}, and waits {left_sec:.0f} s more for retry {lifecycle.retry_count}."
            return self._trouble("observer") or (waits if lifecycle.retry_count else f"Waits to be sent to {stage}.")
        return self._trouble(stage) or self._trouble("observer") or f"Waits for an answer from {stage}."

    def of_queued(self, holder: Holder | None, ahead: int) -> str:
        if holder is None:
            return self._trouble("ingest") or "Waits for ingest to admit it."
        queue = f", and for {ahead:,} more in the queue" if ahead else ""
        return f"Waits for reading {holder.run.stream_id}, which holds the device's buffer{queue}."

    def _trouble(self, service: str) -> str | None:
        if not self.outages:
            return "Waits for the pipeline, which is not running."
        if service in self.held:
            return f"Waits for {service}, which is being held."
        if service not in self.outages:
            return f"Waits for {service}, which is down."
        if outage := self.outages[service]:
            return f"Waits for {service}, which cannot reach {outage}."
        return None
