"""The field types that the buffer and the events share."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct


class Closed(Struct, forbid_unknown_fields=True, gc=False):
    pass


class Open(Struct, gc=False):
    pass


_INT64_MAX = 2**63 - 1
_DATE = r"[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
_CLOCK = r"([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]+)?"
_OFFSET = r"(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])"


def _spelled(pattern: str) -> Meta:
    """For the JSON Schemas and `cinga validate`. A service has no need of it, and it would triple an event's cost."""
    return Meta(extra_json_schema={"pattern": f"^{pattern}$"})


Time = Annotated[datetime, Meta(tz=True), _spelled(f"{_DATE}T{_CLOCK}{_OFFSET}")]
Name = Annotated[str, Meta(min_length=1, max_length=128), _spelled(r"[^\x00-\x1f\x7f]+")]
Count = Annotated[int, Meta(ge=0, le=_INT64_MAX)]
SchemaVersion = Literal[1]
Number = Annotated[int, Meta(ge=-_INT64_MAX, le=_INT64_MAX)] | float  # an integer, such as STATUS, stays one
Milliseconds = Count | Annotated[float, Meta(ge=0)]
Values = dict[str, Number]
