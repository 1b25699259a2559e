"""The JSON Schemas, generated from the models and the tables."""

from typing import Any

from pipeline.contracts.buffer import BUFFER, RETIRED_NAMES, blocks_at
from pipeline.contracts.events import EVENT_PARTS, event_model
from pipeline.contracts.stages import STATE_VERSION, STEPS

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def buffer_schema() -> dict[str, Any]:
    schema = BUFFER.json_schema()
    for payload in schema["$defs"]["Payloads"]["properties"].values():
        payload["propertyNames"] = {"not": {"enum": list(RETIRED_NAMES)}}
    return {**_DIALECT, **schema, "allOf": [_stage_rule(stage, version) for stage, version in STATE_VERSION.items()]}


def event_schemas() -> dict[str, dict[str, Any]]:
    return {name: {**_DIALECT, **event_model(name).json_schema(), "title": name} for name in EVENT_PARTS}


def _stage_rule(stage: str, version: int) -> dict[str, Any]:
    written = blocks_at(version)
    unwritten = {block: False for block in blocks_at(len(STEPS)) if block not in written}
    return {
        "if": {"properties": {"current_stage": {"const": stage}}},
        "then": {"required": written, "properties": {"state_version": {"const": version}, **unwritten}},
    }
