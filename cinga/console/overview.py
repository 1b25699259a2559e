"""What every page shows: the services, the account of readings, and the newest readings."""

from collections import Counter
from typing import Any

from cinga.console.lane import Lane
from cinga.counts import counts_of
from cinga.deployment import Deployment
from cinga.injection import Injector
from cinga.journey.example import held_stage
from cinga.journey.snapshots import WORK
from cinga.journey.waits import lifecycle_of
from pipeline.ledger.holders import all_holders, holders_of
from pipeline.ports import Transaction
from pipeline.times import SystemClock

_NEWEST = 12


def overview(lane: Lane) -> dict[str, Any]:
    snapshot = lane.monitor.sample()
    tally = snapshot.tally
    with lane.db.read() as tx:
        retrying, newest = _retrying(tx), _newest(tx, tally.accepted)
    services = [
        {
            "name": view.name,
            "work": WORK[view.name],
            "health": view.health,
            "waits_for": view.waits_for,
            "rate_per_sec": view.rate_per_sec,
            "latency_ms": view.latency_ms,
            "backlog": view.backlog,
            "failures": view.totals["failed"],
            "retries": view.totals["retries"],
            "retrying": retrying[view.name],
        }
        for view in snapshot.services.values()
    ]
    readings = {"accepted": tally.accepted, **counts_of(tally), "duplicates": tally.duplicates}
    return {
        "now_us": SystemClock().now_us(),
        "services": services,
        "readings": readings,
        "newest": newest,
    }


def active_faults(deployment: Deployment) -> list[dict[str, Any]]:
    """These need no server, so that a fault which takes one away can still be seen and healed."""
    return [
        {
            "id": each.id,
            "kind": "hold" if held_stage(each) else each.fault.kind,
            **{name: getattr(each.fault, name, None) for name in ("service", "server", "device_id")},
            "text": each.text,
            "fired": each.fired,
        }
        for each in Injector(deployment).active()
    ]


def _retrying(tx: Transaction) -> Counter[str]:
    """By stage, the open runs that wait for a retry or are on one."""
    lifecycles = (lifecycle_of(holder) for holder in all_holders(tx) if holder.lifecycle)
    return Counter(each.awaited.name for each in lifecycles if each.retry or each.retry_count)


def _newest(tx: Transaction, accepted: int) -> list[dict[str, Any]]:
    packets = tx.query(
        "SELECT p.stream_id, p.device_id, f.stream_id FROM packets p LEFT JOIN failed f ON f.stream_id = p.stream_id"
        " WHERE p.stream_id > ? AND p.stream_id <= ? ORDER BY p.stream_id DESC",
        accepted - _NEWEST,
        accepted,
    )
    keys = [(device_id, stream_id) for stream_id, device_id, _ in packets]
    statuses = {failed: "permanent_failed" for *_, failed in packets}
    statuses |= {each.run.stream_id: "in_progress" for each in holders_of(tx, {device_id for device_id, _ in keys})}
    waiting = tx.query_each("SELECT stream_id FROM waiting WHERE device_id = ? AND stream_id = ?", keys)
    statuses |= {stream_id: "waiting" for (stream_id,) in waiting}
    return [
        {"stream_id": stream_id, "device_id": device_id, "status": statuses.get(stream_id, "completed")}
        for device_id, stream_id in keys
    ]
