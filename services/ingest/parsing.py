"""From a request's bytes to packets. A bad packet becomes a reject with its reason, and its neighbours go on."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, tzinfo
from typing import Annotated, Any

import orjson
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from pydantic_core import from_json, to_json
from typing_extensions import TypedDict

from pipeline.catalogue import REGISTERS, VARIABLES
from pipeline.config.metering import normal_device_id
from pipeline.contracts.buffer import RETIRED_NAMES
from pipeline.errors import describe
from pipeline.packet import Packet, Reject, digest_of
from pipeline.times import SECOND_US, to_us

MAX_BODY_BYTES = 16 * 1024 * 1024
MAX_PACKETS = 20_000
MAX_VARIABLES = 256
MAX_MAGNITUDE = 1e15
MAX_AHEAD_US = 600 * SECOND_US
EARLIEST_US = to_us(datetime(2001, 1, 1, tzinfo=UTC))

_NAME = re.compile(r"[^\x00-\x1f\x7f]{1,64}")
_RESERVED = {"device_id", "device_time", "stream_id", *RETIRED_NAMES}
_LISTED = frozenset(VARIABLES)

ZoneOf = Callable[[str], tzinfo]


class TooLarge(Exception):
    """The request is past a stated limit."""


@with_config(ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True))
class _Sent(TypedDict):
    device_id: str
    device_time: str
    measurements: Annotated[
        dict[str, Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)] | None], Field(max_length=MAX_VARIABLES)
    ]


_SENT = TypeAdapter(_Sent)


def parse_body(body: bytes, json_lines: bool, now_us: int, zone_of: ZoneOf) -> list[Packet | Reject]:
    """One packet, an array of packets or JSON Lines."""
    body = body.removeprefix(b"\xef\xbb\xbf")
    try:
        whole = from_json(body)  # lets NaN and Infinity through, to be refused by name
    except ValueError as error:
        lines = [line for line in body.splitlines() if line.strip()]
        if lines and (json_lines or _is_object_line(lines[0])):
            _check_count(len(lines))
            return [parse_line(line, now_us, zone_of) for line in lines]
        return [Reject(f"not JSON: {error}", body)]
    if not isinstance(whole, list):
        return [parse_packet(whole, now_us, zone_of, body)]
    _check_count(len(whole))
    return [parse_packet(sent, now_us, zone_of) for sent in whole] or [Reject("the array has no packet", body)]


def parse_line(line: bytes, now_us: int, zone_of: ZoneOf) -> Packet | Reject:
    try:
        sent = from_json(line)
    except ValueError as error:
        return Reject(f"not JSON: {error}", line)
    return parse_packet(sent, now_us, zone_of, line)


def parse_packet(sent: Any, now_us: int, zone_of: ZoneOf, as_it_came: bytes | None = None) -> Packet | Reject:
    """`sent` is decoded JSON. `zone_of` gives a device's time zone, for a time without an offset."""
    try:
        _SENT.validator.validate_python(sent)
        device_id = normal_device_id(sent["device_id"])
        if not _NAME.fullmatch(device_id):
            raise ValueError("device_id: must be 1 to 64 characters, and none of them a control character")
        time_us = _device_time_us(sent["device_time"], device_id, now_us, zone_of)
        values = _values(sent["measurements"])
    except ValidationError as error:
        reason = _mistakes(error) if isinstance(sent, dict) else "a packet must be a JSON object"
    except ValueError as error:
        reason = str(error)
    else:
        # 230, 230.0 and 2.3e2 are one value, and so are 0.0 and -0.0.
        canonical = orjson.dumps({name: value + 0.0 for name, value in values.items()}, option=orjson.OPT_SORT_KEYS)
        return Packet(device_id, time_us, orjson.dumps(values).decode(), digest_of(canonical))
    return Reject(reason[:500].replace("\0", "\\0"), as_it_came or to_json(sent, inf_nan_mode="constants"))


def _mistakes(error: ValidationError) -> str:
    # To word a million mistakes would take seconds and gigabytes, while every other device waits.
    if error.error_count() > 2 * MAX_VARIABLES:
        return f"{error.error_count()} fields are wrong; a packet has three keys, and {MAX_VARIABLES} variables at most"
    return "; ".join(describe(error)[:3])


def _is_object_line(line: bytes) -> bool:
    return line.lstrip().startswith(b"{") and line.rstrip().endswith(b"}")


def _check_count(packets: int) -> None:
    if packets > MAX_PACKETS:
        raise TooLarge(f"a request may hold {MAX_PACKETS} packets, and this one has {packets}")


def _device_time_us(written: str, device_id: str, now_us: int, zone_of: ZoneOf) -> int:
    text = written.strip().upper()
    try:
        if len(text) <= len("2026-03-12"):
            raise ValueError
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"device_time: {written[:40]!r} is not a time such as 2026-03-12T09:49:58Z") from None
    time_us = to_us(moment, moment.tzinfo or zone_of(device_id))
    if time_us < EARLIEST_US:
        raise ValueError(f"device_time: {text} is before 2001, so the device's clock was never set")
    if time_us > now_us + MAX_AHEAD_US:
        raise ValueError(f"device_time: {text} is over 10 minutes in the future")
    return time_us


def _values(sent: dict[str, Any]) -> dict[str, float]:
    values = sent
    if not _LISTED.issuperset(sent) or None in sent.values():
        present = list(_named_values(sent))
        values = dict(present)
        if len(values) < len(present):
            raise ValueError("measurements: a variable is there twice, in two spellings")
    if not values:
        raise ValueError("measurements: there is no value")
    for name in REGISTERS:
        if name in values:
            if values[name] % 1 or not 0 <= values[name] < 2**32:
                raise ValueError(f"measurements.{name}: must be a whole number from 0 to {2**32 - 1}")
            if isinstance(values[name], float):
                values = {**values, name: int(values[name])}
    return values


def _named_values(sent: dict[str, Any]) -> Iterator[tuple[str, float]]:
    """A listed variable is known in any letter case, since `irms_r` must not pass unscaled."""
    for written, value in sent.items():
        name = written.strip()
        if name in _RESERVED or not _NAME.fullmatch(name):
            raise ValueError(f"measurements: {written[:70]!r} cannot be a variable's name")
        if value is not None:
            yield name.upper() if name.upper() in _LISTED else name, value
