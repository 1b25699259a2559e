"""The readings that need a look: failed for good, not moving, or rejected."""

from typing import Any

from cinga.journey.waits import Waits, lifecycle_of
from pipeline.ledger.holders import all_holders
from pipeline.ports import Transaction
from pipeline.times import SECOND_US

_LISTED = 50
_PACKET_BYTES = 200
_STILL_US = 3 * SECOND_US
_FAILED_COLUMNS = ("stream_id", "device_id", "failed_us", "failed_stage", "error_code", "error_message")


def failures(tx: Transaction, waits: Waits) -> dict[str, Any]:
    failed = tx.query(f"SELECT {', '.join(_FAILED_COLUMNS)} FROM failed ORDER BY stream_id DESC LIMIT ?", _LISTED)
    rejects = tx.query("SELECT received_us, reason, packet FROM rejects ORDER BY id DESC LIMIT ?", _LISTED)
    still = [holder for holder in all_holders(tx) if holder.admitted_us < waits.now_us - _STILL_US]
    return {
        "failed": [dict(zip(_FAILED_COLUMNS, row, strict=True)) for row in failed],
        "still_count": len(still),
        "still": [
            {**each.run._asdict(), "admitted_us": each.admitted_us, "waits_for": waits.of_open_run(lifecycle_of(each))}
            for each in still[:_LISTED]
        ],
        "rejects": [
            {"received_us": at_us, "reason": reason, "packet": bytes(packet[:_PACKET_BYTES]).decode(errors="replace")}
            for at_us, reason, packet in rejects
        ],
    }
