"""The raw writer files the calibrated values in the six `measurements_*` tables, one row in each that gets any."""

from collections import defaultdict

from pipeline.catalogue import UNLISTED, VARIABLES
from pipeline.contracts.stages import MEASUREMENT_TABLES
from pipeline.sql.schema import VALUE_TABLES
from pipeline.stage import Outcome, Reading, Stage

_TABLE_OF = {name: variable.table for name, variable in VARIABLES.items()}


def file_measurements(reading: Reading) -> Outcome:
    by_table: dict[str, dict[str, float]] = defaultdict(dict)
    for name, value in reading.measurements.items():
        by_table[_TABLE_OF.get(name, UNLISTED.table)][name] = value
    counts = {table: 1 if table in by_table else 0 for table in MEASUREMENT_TABLES}
    return Outcome(
        patch={"raw_writer": {"table_write_counts": counts}},
        rows=[(VALUE_TABLES[table], reading.value_row(values)) for table, values in by_table.items()],
    )


STAGE = Stage("raw_writer", file_measurements)
