"""A statement for each of many rows, as one PostgreSQL statement over arrays: one array for each column."""

import re
import struct
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import Any

from psycopg import postgres
from psycopg.adapt import Dumper
from psycopg.pq import Format

from pipeline.sql.statements import replace_on_conflict
from pipeline.sql.table import Table

_MARK_OR_LITERAL = re.compile(r"\?|'[^']*'")
_WHERE = re.compile(r"\sWHERE\s")
_EQUALS_COLUMN = re.compile(r"(?<![<>!])= (batch\.p\d+)(?=\s+AND\s|\s*$)")
_BATCH_COLUMN = re.compile(r"batch\.(p\d+)")
_LENGTH = struct.Struct(">i").pack
_NULL = _LENGTH(-1)
_ELEMENT_OIDS = {name: postgres.types[name].oid for name in ("int8", "float8", "text", "bytea")}
_NUMBERS = {"int8": struct.Struct(">iq").pack, "float8": struct.Struct(">id").pack}
_COLUMN_TYPES = {"integer": "int8", "real": "float8", "text": "text", "json": "text", "blob": "bytea"}

Types = tuple[str | None, ...]  # None is a column of NULLs, whose type nothing tells


class PackedArray:
    """A column in PostgreSQL's binary array format. psycopg's own list adapter takes several times as long."""

    def __init__(self, element_type: str, values: Sequence[Any]) -> None:
        parts = [struct.pack(">5i", 1, 1, _ELEMENT_OIDS[element_type], len(values), 1)]  # 1 dimension, from index 1
        if pack := _NUMBERS.get(element_type):
            parts += [_NULL if value is None else pack(8, value) for value in values]
        else:
            if element_type == "text":
                values = [value if value is None else storable(value).encode() for value in values]
            parts += [_NULL if value is None else _LENGTH(len(value)) + value for value in values]
        self.data = b"".join(parts)


class PackedArrayDumper(Dumper):
    format = Format.BINARY  # the statement's cast names the type

    def dump(self, obj: PackedArray) -> bytes:
        return obj.data


def storable(text: str) -> str:
    """PostgreSQL's text cannot hold NUL, and a reason that quotes a bad packet must not fail its whole batch."""
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")


def table_types(table: Table) -> Types:
    return tuple(_COLUMN_TYPES[kind] for kind in table.columns.values())


def value_types(columns: Sequence[Sequence[Any]]) -> Types:
    return tuple(_type_of(set(map(type, column))) for column in columns)


def pack_columns(types: Types, columns: Sequence[Sequence[Any]]) -> list[PackedArray]:
    return [PackedArray(kind or "int8", column) for kind, column in zip(types, columns, strict=True)]


@lru_cache(maxsize=512)
def single_statement(sql: str) -> str:
    numbers = count(1)
    return _MARK_OR_LITERAL.sub(lambda found: f"${next(numbers)}" if found[0] == "?" else found[0], sql)


@lru_cache(maxsize=512)
def insert_statement(table: Table, replace: bool) -> str:
    conflict = replace_on_conflict(table) if replace else ""
    return f"INSERT INTO {table.name} ({', '.join(table.columns)}) {_rows(table_types(table))} {conflict}"


@lru_cache(maxsize=512)
def query_each_statement(sql: str, types: Types) -> str:
    query = _bind(sql, types)
    rows = _rows_in_lock_order(types, query) if sql.endswith(" FOR UPDATE") else _rows(types)
    # OFFSET 0 keeps the planner from merging the query into a join: it runs once for each row, as it is written.
    return f"SELECT found.* FROM ({rows}) batch, LATERAL (SELECT * FROM ({query}) one OFFSET 0) found"


@lru_cache(maxsize=512)
def execute_each_statement(sql: str, types: Types) -> str:
    change, condition = _WHERE.split(_bind(sql, types), maxsplit=1)
    # With a plain `=` on the key's first column, a table that was last seen empty would be walked whole, and the
    # batch searched for each of its rows. ANY leaves the planner only the index look-up.
    condition = _EQUALS_COLUMN.sub(r"= ANY(ARRAY[\1])", condition, count=1)
    joining = "USING" if change.lstrip().startswith("DELETE") else "FROM"
    return f"{change} {joining} ({_rows_in_lock_order(types, condition)}) batch WHERE {condition}"


def _type_of(classes: set[type]) -> str | None:
    for python_class, name in ((str, "text"), (bytes, "bytea"), (float, "float8"), (int, "int8")):
        if any(issubclass(found, python_class) for found in classes):
            return name
    if unknown := classes - {type(None)}:
        raise TypeError(f"SQL has no type for {unknown.pop().__name__}")
    return None


def _rows(types: Types) -> str:
    # In the select list, unnest hands over row by row; in FROM it would store each array first.
    return "SELECT " + ", ".join(f"unnest(${n}::{kind or 'int8'}[]) AS p{n}" for n, kind in enumerate(types, 1))


def _rows_in_lock_order(types: Types, condition: str) -> str:
    """Two statements that lock their rows in the same order cannot deadlock."""
    order = ", ".join(_BATCH_COLUMN.findall(condition))
    return f"{_rows(types)} ORDER BY {order}" if order else _rows(types)


def _bind(sql: str, types: Types) -> str:
    columns = (f"batch.p{number}" if kind else "NULL" for number, kind in enumerate(types, 1))
    return _MARK_OR_LITERAL.sub(lambda found: next(columns) if found[0] == "?" else found[0], sql)
