"""Synthesis: derives averages, unbalance, totals and the user's own variables from the calibrated values."""

from pipeline.sql.schema import VALUE_TABLES
from pipeline.stage import Outcome, Reading, Stage


def synthesize(reading: Reading) -> Outcome:
    formulas = reading.settings.compiled_formulas
    synthesized: dict[str, float] = {}
    rows, deletes = [], []
    for table, values in zip(formulas.tables, formulas.evaluate(reading.measurements), strict=True):
        if values:
            synthesized |= values
            rows.append((VALUE_TABLES[table], reading.value_row(values)))
        else:
            # An earlier run, under other settings, may have written one.
            deletes.append((VALUE_TABLES[table], (reading.stream_id,)))
    patch = {"synthesis": {"synthesized_variable_count": len(synthesized)}, "buffers.synthesis": synthesized}
    return Outcome(patch, rows, deletes)


STAGE = Stage("synthesis", synthesize)
