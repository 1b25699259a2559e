"""The buffer after each stage. Only the last one is stored: the earlier ones follow from the ownership matrix."""

import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from pipeline.catalogue import UNLISTED, VARIABLES
from pipeline.contracts.stages import OWNERSHIP, POSITION, STEPS, Access
from pipeline.ports import Slot
from pipeline.runs import parse_buffer

ROOT = ""

WORK = {
    "ingest": "stores the packet in the ledger, answers the device, and creates the buffer",
    "stream": "opens the reading's stream: one SQL row, and its own block",
    "calibration": "scales the measurements in place, by the transformer ratios",
    "raw_writer": "writes the calibrated values to SQL, and notes how many rows",
    "synthesis": "derives averages, unbalance and totals",
    "window": "counts the reading into its ten minutes, its hour and its day",
    "rule": "checks the alarm rules; it reads the buffer and changes nothing",
    "observer": "logs the ending, deletes the buffer and lets the device's next reading in",
}


@dataclass
class Field:
    name: str
    value: Any
    unit: str
    changed: bool  # by this stage
    before: Any  # None unless the stage overwrote a value


@dataclass
class Block:
    path: str  # a row of the ownership matrix, or ROOT for the fields at the top
    owner: str  # the last service that has written it
    fields: list[Field]


@dataclass
class Snapshot:
    service: str
    blocks: list[Block]


def snapshots_of(slot: Slot, raw_measurements: Mapping[str, float]) -> list[Snapshot]:
    """There are none if the buffer is missing or unreadable."""
    if not slot.buffer or not parse_buffer(slot):
        return []
    last = msgspec.json.decode(slot.buffer)  # with its times as they were written
    snapshots = []
    previous: dict[str, dict[str, Any]] = {}
    for position, step in enumerate(STEPS[: last["state_version"]]):
        contents = _contents(last, raw_measurements, position)
        blocks = [
            Block(path, _last_writer(path, position), list(_fields(values, previous.get(path, {}))))
            for path, values in contents.items()
        ]
        snapshots.append(Snapshot(step.name, blocks))
        previous = contents
    return snapshots


def _contents(last: dict[str, Any], raw_measurements: Mapping[str, float], position: int) -> dict[str, dict[str, Any]]:
    paths: dict[str, Any] = {**last, **{f"buffers.{name}": values for name, values in last["buffers"].items()}}
    paths |= {"current_stage": STEPS[position].leaves, "state_version": position + 1}
    if position < POSITION["calibration"]:
        paths["buffers.measurements"] = raw_measurements
    contents: dict[str, dict[str, Any]] = {ROOT: {}}
    for path, owners in OWNERSHIP.items():
        creator = next(service for service, access in owners.items() if access is Access.WRITES)
        if POSITION[creator] <= position and path in paths:
            if isinstance(paths[path], Mapping):
                contents[path] = dict(_flattened(paths[path]))
            else:
                contents[ROOT][path] = paths[path]
    return contents


def _flattened(values: Mapping[str, Any], levels: int = 4) -> Iterator[tuple[str, Any]]:
    """Someone's own stage may write anything under `buffers.window`. What is no plain value is shown as text."""
    for name, value in values.items():
        if isinstance(value, dict) and levels:
            yield from ((f"{name}.{inner}", leaf) for inner, leaf in _flattened(value, levels - 1))
        elif isinstance(value, dict | list) or (isinstance(value, int) and abs(value) >= 2**63):
            yield name, reprlib.repr(value)
        else:
            yield name, value


def _last_writer(path: str, position: int) -> str:
    writers = OWNERSHIP[path or "state_version"]
    return max((service for service in writers if POSITION[service] <= position), key=POSITION.__getitem__)


def _fields(values: dict[str, Any], previous: dict[str, Any]) -> Iterator[Field]:
    for name, value in values.items():
        changed = name not in previous or previous[name] != value
        yield Field(name, value, VARIABLES.get(name, UNLISTED).unit, changed, previous.get(name) if changed else None)
