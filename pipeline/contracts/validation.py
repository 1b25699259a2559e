"""Checks one buffer, event or message against the contracts. Each problem is a line that starts with its field."""

import re
from collections.abc import Iterator
from functools import cache
from reprlib import repr as shown
from typing import Any

from msgspec import inspect

from pipeline.contracts.buffer import RETIRED_NAMES, RETIRED_ROOT_NAMES, DeviceBuffer, blocks_at
from pipeline.contracts.codec import mistakes
from pipeline.contracts.events import EVENT_PARTS, event_model
from pipeline.contracts.stages import (
    DEAD_LETTER_TOPIC,
    POSITION,
    RETRY_REQUESTED,
    STATE_VERSION,
    STEPS,
    TOPIC_EVENTS,
    retry_headers,
)

_ALL_BLOCKS = blocks_at(len(STEPS))
_type_info: Any = cache(inspect.type_info)


def check_buffer(value: Any) -> list[str]:
    if problems := _model_problems(value, DeviceBuffer):
        return list(_retired_names(value, "")) or problems
    # In a buffer that fits the model, only the payloads can hold other names than its own.
    payloads = value["buffers"]
    suspect = any(not payloads.get(name, {}).keys().isdisjoint(RETIRED_NAMES) for name in ("measurements", "synthesis"))
    retired = list(_retired_names(payloads if suspect else {"window": payloads.get("window")}, "buffers."))
    return retired or list(_stage_problems(value))


def check_event(value: Any) -> list[str]:
    name = value.get("event") if isinstance(value, dict) else None
    if not isinstance(name, str) or name not in EVENT_PARTS:
        return [f"event: {shown(name)} is none of {', '.join(EVENT_PARTS)}"]
    return _model_problems(value, event_model(name))


def check_message(line: dict[str, Any]) -> list[str]:
    """A recording's line for a message: its event, and how it was routed."""
    topic, event = line.get("topic"), line.get("value")
    if topic == DEAD_LETTER_TOPIC:
        return []
    if not isinstance(topic, str) or topic not in TOPIC_EVENTS:
        return [f"topic: {shown(topic)} is not one of the pipeline's"]
    if not isinstance(event, dict):
        return ["value: not a JSON object"]
    if problems := check_event(event):
        return problems
    if event["event"] != TOPIC_EVENTS[topic]:
        return [f"event: {topic} carries {TOPIC_EVENTS[topic]}, not {event['event']}"]
    if line.get("key") != event["context"]["device_id"]:
        problems.append(f"key: {shown(line.get('key'))} is not the device id")
    if event["event"] == RETRY_REQUESTED:
        problems += _routing_problems(topic, line.get("headers"), event)
    return problems


def _routing_problems(topic: str, headers: Any, event: dict[str, Any]) -> Iterator[str]:
    target = STEPS[POSITION[event["data"]["target_stage"]]]
    if topic != target.retry_topic:
        yield f"topic: a retry for {target.name} goes to {target.retry_topic}"
    for name, expected in retry_headers(event["meta"]["trace_id"], event["context"]["stream_id"], event["data"]):
        found = headers.get(name) if isinstance(headers, dict) else None
        if str(found) != expected:
            yield f"headers.{name}: must be {expected!r}, not {shown(found)}"


def _model_problems(value: Any, model: Any) -> list[str]:
    return list(mistakes(value, model)) or list(_misspellings(value, _type_info(model), ""))


def _misspellings(value: Any, struct: inspect.StructType, path: str) -> Iterator[str]:
    """Text that fits the model, and not the JSON Schema's pattern."""
    for field in struct.fields:
        kind, inner = field.type, value.get(field.name)
        if isinstance(kind, inspect.StructType) and inner:
            yield from _misspellings(inner, kind, f"{path}{field.name}.")
        elif isinstance(kind, inspect.Metadata) and kind.extra_json_schema:
            pattern = kind.extra_json_schema["pattern"]
            if not re.fullmatch(pattern, inner):
                yield f"{path}{field.name}: must match {pattern}"


def _retired_names(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, dict) and path.count(".") < 3:
        for name, inner in value.items():
            if name in RETIRED_NAMES or (not path and name in RETIRED_ROOT_NAMES):
                yield f"{path}{name}: a retired name, which the contract forbids"
            elif isinstance(inner, dict):
                yield from _retired_names(inner, f"{path}{name}.")


def _stage_problems(buffer: dict[str, Any]) -> Iterator[str]:
    stage = buffer["current_stage"]
    version = STATE_VERSION[stage]
    if buffer["state_version"] != version:
        yield f"state_version: must be {version} at {stage}, not {buffer['state_version']}"
    written = blocks_at(version)
    for block in _ALL_BLOCKS:
        if (block in buffer) != (block in written):
            yield f"{block}: {'missing' if block in written else 'not yet written'} at {stage}"
    for payload in ("synthesis", "window"):
        if buffer["buffers"].get(payload) and version <= POSITION[payload]:
            yield f"buffers.{payload}: must be empty at {stage}"
