"""JSON for the contracts' models. msgspec checks a value as it reads it, and this says what it refused."""

from collections.abc import Iterator
from functools import cache
from typing import Any, get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo

UNREADABLE = (ValueError, RecursionError)  # what decoding raises


def _plain(value: object) -> float:
    if isinstance(value, float):  # such as numpy's
        return float(value)
    raise TypeError(f"{type(value).__name__} is not a JSON value")


encode = msgspec.json.Encoder(enc_hook=_plain).encode


def mistakes(value: Any, model: Any, path: str = "") -> Iterator[str]:
    """A `field: problem` line for each mistake. msgspec alone stops at the first, and leaves a dictionary's key out."""
    try:
        msgspec.convert(value, model)
    except msgspec.ValidationError as error:
        prefix, kind = path and f"{path}.", get_origin(model) or model
        if isinstance(value, dict) and kind is dict:
            key_model, value_model = get_args(model)
            for name, inner in value.items():
                yield from mistakes(name, key_model, prefix + name)
                yield from mistakes(inner, value_model, prefix + name)
        elif isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, msgspec.Struct):
            fields = fields_of(model)
            for name, inner in value.items():
                if name in fields:
                    yield from mistakes(inner, when_present(fields[name]), prefix + name)
                elif kind.__struct_config__.forbid_unknown_fields:
                    yield f"{prefix}{name}: unknown key"
            for name, field in fields.items():
                if field.required and name not in value:
                    yield f"{prefix}{name}: missing"
        else:
            yield f"{path}: {error}" if path else str(error)


def first_mistake(text: bytes, model: Any, path: str = "") -> str:
    """Why the model's decoder refused this text."""
    try:
        return next(mistakes(msgspec.json.decode(text), model, path), "a key is there twice")
    except UNREADABLE as error:
        return f"not JSON: {error}"


def when_present(field: FieldInfo) -> Any:
    """A field's model, less the choice of leaving it out."""
    choices = get_args(field.type)
    return choices[0] if choices[1:] == (msgspec.UnsetType,) else field.type


@cache
def fields_of(model: Any) -> dict[str, FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(model)}
