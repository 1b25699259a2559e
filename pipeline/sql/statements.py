"""The SQL text that both adapters derive from a table."""

from collections.abc import Mapping

from pipeline.sql.table import ColumnType, Table


def create_statements(table: Table, types: Mapping[ColumnType, str], options: str = "") -> list[str]:
    columns = ", ".join(f"{name} {types[kind]}" for name, kind in table.columns.items())
    return [
        f"CREATE TABLE {table.name} ({columns}, PRIMARY KEY ({', '.join(table.key)})) {options}",
        *(f"CREATE INDEX {table.name}_{'_'.join(on)} ON {table.name} ({', '.join(on)})" for on in table.indexes),
    ]


def replace_on_conflict(table: Table) -> str:
    changes = ", ".join(f"{name} = excluded.{name}" for name in table.columns if name not in table.key)
    return f"ON CONFLICT ({', '.join(table.key)}) DO " + (f"UPDATE SET {changes}" if changes else "NOTHING")


def delete_by_key(table: Table) -> str:
    return f"DELETE FROM {table.name} WHERE " + " AND ".join(f"{name} = ?" for name in table.key)
