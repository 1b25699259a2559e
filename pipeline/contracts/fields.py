"""The field types that the buffer and the events share.

The models are `TypedDict`s that pydantic validates: a parsed buffer is a plain dictionary, which is much quicker
to read and to write back than a `BaseModel`.
"""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, GetPydanticSchema
from pydantic_core import core_schema

CLOSED = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)
OPEN = ConfigDict(extra="allow", strict=True, allow_inf_nan=False, defer_build=True)

_DATE = r"[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
_CLOCK = r"([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]+)?"

Time = Annotated[str, Field(pattern=rf"^{_DATE}T{_CLOCK}(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$")]
Name = Annotated[str, Field(pattern=r"^[^\x00-\x1f\x7f]+$", max_length=128)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
SchemaVersion = Literal[1]


def _number(minimum: int | None = None) -> GetPydanticSchema:
    """An integer, such as STATUS, stays one. Unlike `int | float`, this reports one error and calls no Python."""
    choices = [
        core_schema.float_schema(strict=True, allow_inf_nan=False, ge=minimum),
        core_schema.int_schema(strict=True, ge=minimum),
    ]
    message = "Input should be a finite number" + ("" if minimum is None else f" of at least {minimum}")
    schema = core_schema.union_schema([*choices], custom_error_type="number", custom_error_message=message)
    return GetPydanticSchema(lambda *_: schema)


Number = Annotated[float, _number()]
Milliseconds = Annotated[float, _number(minimum=0)]
Values = dict[str, Number]
