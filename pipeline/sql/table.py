"""How a table is described, once, for both databases."""

from dataclasses import dataclass
from typing import Literal

ColumnType = Literal["integer", "real", "text", "json", "blob"]  # integers and reals have 64 bits


@dataclass(frozen=True, eq=False)
class Table:
    """A row is a tuple in the order of `columns`. Any column outside the key may be NULL."""

    name: str
    columns: dict[str, ColumnType]
    key: tuple[str, ...]
    indexes: tuple[tuple[str, ...], ...] = ()
