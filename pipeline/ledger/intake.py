"""Into the ledger: new packets, resends and rejects."""

from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from pipeline.config.file import IngestSettings
from pipeline.ledger.tally import Tally, lock_tally, save_tally
from pipeline.packet import Packet, Reject, digest_of
from pipeline.ports import Transaction
from pipeline.sql.schema import FINGERPRINTS, PACKETS, REJECTS, WAITING

# The rest of the room is kept for devices that keep up, so that a few that fail cannot shut out the others.
_SHARE_OF_LONG_BACKLOGS = 0.8
_SHORT_BACKLOG = 10


class Fate(Enum):
    ACCEPTED = auto()
    DUPLICATE = auto()
    REJECTED = auto()
    DEFERRED = auto()  # a backlog is full: not stored, and the device sends it again


class Verdict(NamedTuple):
    fate: Fate
    stream_id: int = 0


def store(tx: Transaction, items: Sequence[Packet | Reject], limits: IngestSettings, now_us: int) -> list[Verdict]:
    tally = lock_tally(tx)
    packets = [item for item in items if isinstance(item, Packet)]
    known = known_streams(tx, packets)
    crowded = min(limits.max_waiting_per_device, limits.max_waiting * _SHARE_OF_LONG_BACKLOGS)
    backlog = _backlogs(tx, packets) if tally.waiting + len(packets) > crowded else Counter()
    new: list[tuple[int, Packet]] = []
    verdicts = []
    for item in items:
        if isinstance(item, Reject):
            verdicts.append(Verdict(Fate.REJECTED))
        elif (fingerprint := (item.device_id, item.device_time_us, item.digest)) in known:
            tally.duplicates += 1
            verdicts.append(Verdict(Fate.DUPLICATE, known[fingerprint]))
        elif tally.waiting >= crowded and not _has_room(backlog[item.device_id], tally.waiting, limits):
            verdicts.append(Verdict(Fate.DEFERRED))
        else:
            tally.accepted += 1
            tally.waiting += 1
            backlog[item.device_id] += 1
            known[fingerprint] = tally.accepted
            new.append((tally.accepted, item))
            verdicts.append(Verdict(Fate.ACCEPTED, tally.accepted))
    tx.insert(PACKETS, [(stream, p.device_id, p.device_time_us, now_us, p.measurements) for stream, p in new])
    tx.insert(FINGERPRINTS, [(p.device_id, p.device_time_us, p.digest, stream) for stream, p in new])
    tx.insert(WAITING, [(p.device_id, stream, stream) for stream, p in new])
    _keep_rejects(tx, [item for item in items if isinstance(item, Reject)], tally, now_us)
    save_tally(tx, tally)
    return verdicts


def _has_room(device_backlog: int, waiting: int, limits: IngestSettings) -> bool:
    share = 1 if device_backlog < _SHORT_BACKLOG else _SHARE_OF_LONG_BACKLOGS
    return device_backlog < limits.max_waiting_per_device and waiting < limits.max_waiting * share


def known_streams(tx: Transaction, packets: Sequence[Packet]) -> dict[tuple[str, int, int], int]:
    rows = tx.query_each(
        "SELECT device_id, device_time_us, digest, stream_id FROM fingerprints"
        " WHERE device_id = ? AND device_time_us = ? AND digest = ?",
        [(packet.device_id, packet.device_time_us, packet.digest) for packet in packets],
    )
    return {(device_id, time_us, digest): stream_id for device_id, time_us, digest, stream_id in rows}


def _backlogs(tx: Transaction, packets: list[Packet]) -> Counter[str]:
    devices = [(device_id,) for device_id in dict.fromkeys(packet.device_id for packet in packets)]
    rows = tx.query_each("SELECT device_id, count(*) FROM waiting WHERE device_id = ? GROUP BY device_id", devices)
    return Counter(dict(rows))


def _keep_rejects(tx: Transaction, rejects: list[Reject], tally: Tally, now_us: int) -> None:
    """A reject that is sent again is kept once, as a reading is."""
    new = {digest_of(reject.reason.encode() + reject.packet): reject for reject in rejects}
    for (digest,) in tx.query_each("SELECT digest FROM rejects WHERE digest = ?", [(digest,) for digest in new]):
        del new[digest]
    numbered = enumerate(new.items(), start=tally.rejected + 1)
    tx.insert(REJECTS, [(number, now_us, *reject, digest) for number, (digest, reject) in numbered])
    tally.rejected += len(new)
