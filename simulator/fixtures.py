"""Generates `fixtures/` and the tables of `docs/contracts.md`: `make fixtures`. A test fails when they drift.

The examples come from the real services, run in virtual time on the contract's packet.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson

from pipeline.config.file import Config
from pipeline.config.metering import Metering
from pipeline.config.versions import register
from pipeline.contracts.example import EXAMPLE_CT_RATIO, EXAMPLE_PACKET
from pipeline.contracts.schemas import buffer_schema, event_schemas
from pipeline.contracts.stages import STAGE_NAMES
from pipeline.errors import StageError
from pipeline.ports import Slot, Swap
from pipeline.sql.sqlite import SqliteDatabase
from pipeline.stage import Outcome, Reading, Stage
from pipeline.times import parse_time
from services.registry import load_stage
from simulator.clocks import VirtualClock
from simulator.contract_tables import with_tables
from simulator.local import LocalPipeline
from simulator.recording import Line, MemoryRecording

_START_US = parse_time("2026-03-12T09:50:00Z")


def generated_files(root: Path) -> dict[Path, bytes]:
    happy = _record(sends=2)
    troubled = [line for name in reversed(STAGE_NAMES) for line in _record([_failing(name)], lose_buffer=True)]
    buffers = [line for line in happy if "buffer" in line and line["value"]]
    values: dict[str, Any] = {
        f"buffers/{number}-{line['service'].replace('_', '-')}.json": line["value"]
        for number, line in enumerate(buffers, start=1)
    }
    for line in happy + troubled:
        if "topic" in line:
            values.setdefault(f"events/{line['value']['event']}.json", line["value"])
    values["schemas/device-buffer.schema.json"] = buffer_schema()
    values |= {f"schemas/{name}.schema.json": schema for name, schema in event_schemas().items()}
    layout = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
    files = {root / "fixtures" / name: orjson.dumps(value, option=layout) for name, value in values.items()}
    page = root / "docs" / "contracts.md"
    return files | {page: with_tables(page.read_text(encoding="utf-8")).encode()}


def _failing(name: str) -> Stage:
    def fail(_: Reading) -> Outcome:
        raise StageError("DEPENDENCY_TIMEOUT", f"{name} could not finish", retryable=True)

    return replace(load_stage(name), apply=fail)


def _record(stand_ins: Sequence[Stage] = (), sends: int = 1, lose_buffer: bool = False) -> list[Line]:
    db, recording = SqliteDatabase(None, _START_US), MemoryRecording()
    register(db, Metering({"ct_ratio": EXAMPLE_CT_RATIO}), _START_US)
    with closing(db), closing(LocalPipeline(db, Config(), VirtualClock(_START_US), recording, stand_ins)) as pipeline:
        for _ in range(sends):
            pipeline.accept(pipeline.parse([EXAMPLE_PACKET]))
            pipeline.work()
        if lose_buffer:
            [slot] = pipeline.ports.buffers.read([EXAMPLE_PACKET["device_id"]])
            pipeline.ports.buffers.swap([Swap(EXAMPLE_PACKET["device_id"], slot, Slot(slot.fence, None))])
        pipeline.drain()
    return recording.lines


if __name__ == "__main__":
    for path, content in generated_files(Path()).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
