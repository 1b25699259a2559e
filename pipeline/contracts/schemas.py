"""The JSON Schemas, generated from the models and the tables."""

from typing import Any

import msgspec

from pipeline.contracts.buffer import RETIRED_NAMES, DeviceBuffer, blocks_at
from pipeline.contracts.events import EVENT_PARTS, event_model
from pipeline.contracts.stages import STATE_VERSION, STEPS

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def buffer_schema() -> dict[str, Any]:
    schema = _schema(DeviceBuffer)
    for payload in schema["$defs"]["Payloads"]["properties"].values():
        payload["propertyNames"] = {"not": {"enum": list(RETIRED_NAMES)}}
    return {**schema, "allOf": [_stage_rule(stage, version) for stage, version in STATE_VERSION.items()]}


def event_schemas() -> dict[str, dict[str, Any]]:
    return {name: {**_schema(event_model(name)), "title": name} for name in EVENT_PARTS}


def _schema(model: Any) -> dict[str, Any]:
    """With the model itself at the top, where msgspec would put a reference to it."""
    [top], parts = msgspec.json.schema_components([model])
    return {**_DIALECT, **parts.pop(top["$ref"].rpartition("/")[2]), "$defs": parts}


def _stage_rule(stage: str, version: int) -> dict[str, Any]:
    written = blocks_at(version)
    unwritten = {block: False for block in blocks_at(len(STEPS)) if block not in written}
    return {
        "if": {"properties": {"current_stage": {"const": stage}}},
        "then": {"required": written, "properties": {"state_version": {"const": version}, **unwritten}},
    }
