"""Calibration turns what the meter saw behind its transformers into what flows on the line.

    calibrated = (raw * gain + offset) * ratio

With a CT ratio of 20, 12.6286 A becomes 252.572 A. The values are replaced in place, and the runner writes them
together with the new stage, so that no retry can scale them twice.
"""

from pipeline.stage import Outcome, Reading, Stage


def calibrate(reading: Reading) -> Outcome:
    calibration = reading.settings.calibration_at(reading.device_time_us)
    values = reading.measurements.copy()
    count = 0
    for name, (gain, offset, ratio) in calibration.terms.items():
        if name in values:
            # Six decimals. Rounding to a whole number is several times quicker than round(x, 6).
            values[name] = round((values[name] * gain + offset) * ratio * 1e6) / 1e6
            count += 1
    return Outcome(
        patch={
            "buffers.measurements": values,
            "calibration": {"ct_ratio": calibration.ct_ratio, "calibrated_value_count": count},
        }
    )


STAGE = Stage("calibration", calibrate)
