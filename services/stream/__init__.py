"""Stream opens a reading's lifecycle, under the id that ingest reserved for it."""

from pipeline.sql.schema import STREAMS
from pipeline.stage import Outcome, Reading, Stage


def create_stream(reading: Reading) -> Outcome:
    row = (reading.stream_id, reading.device_id, reading.device_time_us, reading.trace_id, reading.now_us)
    return Outcome(patch={"stream": {"stream_id": reading.stream_id}}, rows=[(STREAMS, row)])


STAGE = Stage("stream", create_stream)
