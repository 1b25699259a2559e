"""A calibration of one's own: it refuses a negative current, and rounds to one decimal."""

from pipeline.errors import StageError
from pipeline.stage import Outcome, Reading, Stage
from services.calibration import calibrate


def calibrate_and_round(reading: Reading) -> Outcome:
    if reading.measurements.get("IRMS_R", 0) < 0:
        raise StageError("NEGATIVE_CURRENT", "an RMS current cannot be negative", retryable=False)
    outcome = calibrate(reading)
    values = outcome.patch["buffers.measurements"]
    outcome.patch["buffers.measurements"] = {name: round(value, 1) for name, value in values.items()}
    return outcome


STAGE = Stage("calibration", calibrate_and_round)
