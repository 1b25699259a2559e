"""What ingest makes of the bytes that a device sends."""

from hashlib import blake2b
from typing import NamedTuple


class Packet(NamedTuple):
    """A valid reading, in canonical form."""

    device_id: str
    device_time_us: int
    measurements: str  # JSON
    digest: int  # of the measurements, whatever their order and spelling


class Reject(NamedTuple):
    reason: str
    packet: bytes  # as it came


def digest_of(content: bytes) -> int:
    return int.from_bytes(blake2b(content, digest_size=8).digest(), signed=True)
