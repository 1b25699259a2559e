import json
from pathlib import Path

import numpy as np
import pytest

from pipeline.guard import Guard
from pipeline.ports import Message
from pipeline.sql.schema import STREAMS, VALUE_TABLES
from pipeline.stage import Outcome, Stage
from services.calibration import calibrate
from services.raw_writer import file_measurements
from simulator.recording import message_line
from tests.core.bench import Bench, packet

BLOCK = {"ct_ratio": 1, "calibrated_value_count": 0}


@pytest.mark.parametrize(
    ("outcome", "code"),
    [
        (Outcome({"calibration": BLOCK, "stream": {"stream_id": 9}}), "OWNERSHIP_VIOLATION"),
        (Outcome({"calibration": BLOCK, "buffers.synthesis": {}}), "OWNERSHIP_VIOLATION"),
        (Outcome({"calibration": BLOCK, "state_version": 9}), "OWNERSHIP_VIOLATION"),
        (Outcome({"calibration": BLOCK}, rows=[(STREAMS, (9, "A", 0, "", 0))]), "OWNERSHIP_VIOLATION"),
        (Outcome({"calibration": BLOCK | {"extra": 1}}), "CONTRACT_VIOLATION"),
        (Outcome({"calibration": BLOCK, "buffers.measurements": {"IRMS_R": float("nan")}}), "CONTRACT_VIOLATION"),
        (Outcome({"calibration": BLOCK}, data={"not JSON": object()}), "CONTRACT_VIOLATION"),
        (Outcome(), "CONTRACT_VIOLATION"),
    ],
)
def test_a_write_outside_the_contract_is_refused_and_fails_that_reading_alone(outcome, code):
    bench = Bench(Stage("calibration", lambda reading: outcome if reading.device_id == "A" else calibrate(reading)))
    bench.send(packet("A"), packet("B"))
    assert bench.drain().completed == 1
    assert bench.rows("SELECT device_id, error_code FROM failed") == [("A", code)]
    written = [line["buffer"] for line in bench.recording.lines if line.get("service") == "calibration"]
    assert written == ["device_buffer:B"]


def test_a_stage_cannot_change_the_buffer_through_its_reading():
    def meddle(reading):
        reading.measurements["IRMS_R"] = 0

    bench = Bench(Stage("raw_writer", meddle))
    bench.send(packet())
    assert bench.drain().permanent_failed == 1


def test_a_row_that_the_database_refuses_fails_that_reading_alone():
    def write(reading):
        outcome = file_measurements(reading)
        if reading.device_id == "D3":
            outcome.rows = [(VALUE_TABLES["measurements_current"], ("not a number", "", 0, "", "{}"))]
        return outcome

    bench = Bench(Stage("raw_writer", write))
    bench.send(*(packet(f"D{number}") for number in range(9)))
    assert bench.drain().completed == 8
    assert bench.rows("SELECT device_id FROM failed") == [("D3",)]


def accepted_event(**changes):
    event = json.loads((Path(__file__).parents[2] / "fixtures" / "events" / "ingest.accepted.v1.json").read_text())
    return json.dumps(event | {part: event[part] | fields for part, fields in changes.items()}).encode()


@pytest.mark.parametrize(
    ("poison", "reason"),
    [
        (b'{"device_id":', "not JSON"),
        (b'{"event": "\xff"}', "not JSON"),
        (b'{"data": {"deep": ' + b"[" * 100_000, "not JSON"),
        (accepted_event(meta={"produced_at": "2026-02-30T00:00:00Z"}), "meta.produced_at:"),
        (accepted_event(context={"stream_id": 2**63}), "context.stream_id:"),
        (accepted_event(data={"resend": "yes"}), "data.resend:"),
    ],
    ids=["cut short", "not UTF-8", "too deep", "30 February", "too large", "wrong type"],
)
def test_a_poison_message_goes_to_the_dead_letters_once_and_its_partition_goes_on(poison, reason):
    bench = Bench()
    bench.send(packet("A"))
    bench.work()
    bench.ports.bus.publish([Message("cinga.ingest.accepted", b"A", poison)])
    bench.send(packet("A", 1))
    assert bench.drain().completed == 2
    [letter] = bench.messages("cinga.dlq")
    assert letter["value"] == message_line(Message("", None, poison))["value"]
    assert letter["headers"]["x-source-topic"] == "cinga.ingest.accepted"
    assert letter["headers"]["x-error"].startswith(reason)


def test_a_stage_may_compute_with_numpy():
    def double(reading):
        return Outcome({"calibration": BLOCK, "buffers.measurements": {"IRMS_R": np.float64(2) * 1.25}})

    bench = Bench(Stage("calibration", double))
    bench.send(packet())
    bench.drain()
    assert bench.rows("SELECT data FROM measurements_current") == [('{"IRMS_R":2.5}',)]


def test_what_a_stage_does_not_own_is_copied_byte_for_byte():
    theirs = b'{ "ingest_time":"2026-03-12T12:50:00.1+03:00", "is_valid":true,"raw_id":1,"process_time_ms":9e0}'
    buffer = b'{"ingest":' + theirs + b',"buffers":{"measurements":{"IRMS_R":1.10}}}'
    advanced = Guard("stream").advance(buffer, Outcome({"stream": {"stream_id": 1}}), 0, 0)
    assert theirs in advanced
    assert b'{"IRMS_R":1.10}' in advanced


def test_calibration_applies_gain_then_offset_then_both_ratios():
    device = {"ct_ratio": "200/5", "vt_ratio": 2, "gain": {"IRMS_R": 1.5}, "offset": {"IRMS_R": -1, "TEMP": 3}}
    bench = Bench(devices={"A": device})
    bench.send(packet(VRMS_R=230, IRMS_R=2, P_R=460, PF_R=1, STATUS=5, TEMP=20, OTHER=0.1234567))
    bench.drain()
    [buffer] = [line["value"] for line in bench.recording.lines if line.get("service") == "calibration"]
    expected = {"VRMS_R": 460, "IRMS_R": 80, "P_R": 36800, "PF_R": 1, "STATUS": 5, "TEMP": 23, "OTHER": 0.1234567}
    assert (buffer["buffers"]["measurements"], buffer["calibration"]["calibrated_value_count"]) == (expected, 4)
