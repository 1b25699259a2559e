import copy
import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from cinga.cli import cli
from pipeline.contracts.events import EVENT_PARTS
from pipeline.contracts.recording_check import RecordingCheck
from pipeline.contracts.stages import OWNERSHIP
from pipeline.contracts.validation import check_buffer, check_event
from simulator.fixtures import generated_files
from tests.core.bench import Bench, failing, packet

ROOT = Path(__file__).parents[2]
SPEC = ROOT.parent / "shared" / "spec"
needs_spec = pytest.mark.skipif(not SPEC.is_dir(), reason="the contracts' own text is not here")


def fixture(name):
    return json.loads((ROOT / "fixtures" / name).read_text())


def changed(value, path, new):
    value = parent = copy.deepcopy(value)
    *parents, name = path.split(".")
    for each in parents:
        parent = parent[each]
    if new is ...:
        del parent[name]
    else:
        parent[name] = new
    return value


def test_the_fixtures_and_the_docs_tables_have_not_drifted():
    generated = generated_files(ROOT)
    assert {path for path in generated if "fixtures" in path.parts[-3:]} == set((ROOT / "fixtures").rglob("*.json"))
    assert [path.name for path, content in generated.items() if path.read_bytes() != content] == [], "make fixtures"


def test_the_fixture_chain_has_the_contracts_numbers():
    buffer = fixture("buffers/5-synthesis.json")
    assert (buffer["current_stage"], buffer["state_version"]) == ("synthesized", 5)
    assert buffer["calibration"]["calibrated_value_count"] == 3
    assert buffer["buffers"]["measurements"]["IRMS_R"] == 252.572
    assert (buffer["buffers"]["synthesis"]["VRMS_A"], buffer["buffers"]["synthesis"]["IRMS_A"]) == (229.553, 248.582)


@pytest.mark.parametrize("name", EVENT_PARTS)
def test_each_event_has_an_example_that_its_schema_accepts(name):
    Draft202012Validator(fixture(f"schemas/{name}.schema.json")).validate(fixture(f"events/{name}.json"))


@needs_spec
def test_every_example_in_the_contracts_validates_as_it_stands():
    text = "\n".join(path.read_text() for path in SPEC.glob("*.tr.txt"))
    examples = [json.loads(found) for found in re.findall(r"^\{\n.*?^\}", text, re.S | re.M)]
    assert len(examples) == 7
    for example in examples:
        assert (check_event if "event" in example else check_buffer)(example) == []
        Draft202012Validator(fixture(f"schemas/{example.get('event', 'device-buffer')}.schema.json")).validate(example)


@needs_spec
def test_the_ownership_table_is_the_contracts_matrix():
    rows = [line.split("\t") for line in (SPEC / "device-buffer.tr.txt").read_text().splitlines()]
    head, *matrix = [row for row in rows if len(row) == 7]
    services = [name.lower().replace(" ", "_") for name in head[1:]]
    access = {"Yazar": "writes", "Gunceller": "updates"}
    assert {
        path.removesuffix(".*"): {
            name: access[cell] for name, cell in zip(services, cells, strict=True) if cell != "Okur"
        }
        for path, *cells in matrix
    } == OWNERSHIP


@pytest.mark.parametrize(
    ("path", "value"),
    [
        *((name, {}) for name in ("raw_buffer", "synth_buffer", "window_buffer", "raw_last", "raw", "device")),
        ("stream.redis_stream_refreshed", True),
        ("buffers.measurements.raw_last", 1),
        ("buffers.measurements.IRMS_R", "12"),
        ("buffers.measurements.IRMS_R", True),
        ("calibration.extra", 1),
        ("calibration", ...),
        ("stream.stream_id", ...),
        ("current_stage", "done"),
        ("state_version", 4),
        ("schema_version", 2),
        ("device_time", "2026-03-12 09:49"),
        ("stream.stream_time", "2026-03-12 09:49:58z"),
        ("device_id", "A\0"),
    ],
)
def test_a_bad_buffer_is_refused_by_field(path, value):
    buffer = changed(fixture("buffers/5-synthesis.json"), path, value)
    assert check_buffer(buffer)[0].startswith(f"{path}:")
    assert not Draft202012Validator(fixture("schemas/device-buffer.schema.json")).is_valid(buffer)


def test_every_field_at_fault_is_named():
    buffer = fixture("buffers/5-synthesis.json")
    wrong = {"ingest.raw_id": -1, "raw_writer.table_write_counts.other": 1, "buffers.measurements.B_IV": None}
    for path, value in wrong.items():
        buffer = changed(buffer, path, value)
    assert [problem.partition(":")[0] for problem in check_buffer(buffer)] == list(wrong)


def test_a_date_that_does_not_exist_is_refused():
    buffer = changed(fixture("buffers/1-ingest.json"), "ingest.ingest_time", "2026-02-30T00:00:00Z")
    assert check_buffer(buffer)[0].startswith("ingest.ingest_time:")


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("rule.completed.v1", "data.result", "no_trigger"),
        ("synth.failed.v1", "error", None),
        ("observer.retry.requested.v1", "data.target_stage", "raw-writer"),
        ("ingest.accepted.v1", "context.stream_id", "7"),
        ("ingest.accepted.v1", "meta.trace_id", ...),
        ("ingest.accepted.v1", "meta.produced_at", "2026-03-12T10:00:00+0100"),
        ("synth.failed.v1", "error.error_code", "X\n"),
    ],
)
def test_a_bad_event_is_refused_by_field(name, path, value):
    assert check_event(changed(fixture(f"events/{name}.json"), path, value))[0].startswith(f"{path}:")


def recording_with_a_retry():
    bench = Bench(failing("synthesis", times=1))
    bench.send(packet())
    bench.drain()
    return bench.recording.lines


@pytest.mark.parametrize(
    ("where", "path", "value", "kind"),
    [
        ({"service": "raw_writer"}, "value.buffers.measurements.IRMS_R", 1, "ownership"),
        ({"service": "synthesis"}, "value.stream.process_time_ms", 99, "ownership"),
        ({"service": "calibration"}, "service", "rule", "ownership"),
        ({"service": "calibration"}, "service", "synthesis", "order"),
        ({"service": "observer"}, "service", "window", "ownership"),
        ({"topic": "cinga.synthesis.retry"}, "headers.x-retry-count", ..., "contract"),
        ({"topic": "cinga.synthesis.retry"}, "topic", "cinga.window.retry", "contract"),
        ({"topic": "cinga.synth.ready"}, "key", "B", "contract"),
    ],
)
def test_a_recording_is_checked_for_routing_ownership_and_order(where, path, value, kind):
    lines = recording_with_a_retry()
    sound = RecordingCheck()
    assert [problem for line in lines for problem in sound.feed(line)] == []
    check = RecordingCheck()
    spoiled = [changed(line, path, value) if where.items() <= line.items() else line for line in lines]
    assert next(problem for line in spoiled for problem in check.feed(line)).kind == kind


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(changed(fixture("buffers/2-stream.json"), "buffers.measurements.RSSI", 10**30)), "RSSI:"),
        ('{"event":' + "[" * 900 + "]" * 900 + "}", "event:"),
        ('{"event":' + "[" * 100_000, "not JSON"),
    ],
    ids=["past 64 bits", "deep", "too deep"],
)
def test_validate_refuses_what_the_services_cannot_read(tmp_path, text, cause):
    (tmp_path / "bad.json").write_text(text)
    result = CliRunner().invoke(cli, ["validate", str(tmp_path / "bad.json")])
    assert (result.exit_code, cause in result.stdout) == (1, True)


def test_validate_names_the_file_and_the_field(tmp_path):
    bad = tmp_path / "bad.json"
    bad.write_text(json.dumps(changed(fixture("buffers/2-stream.json"), "raw_buffer", {}), indent=1))
    recording = tmp_path / "run.jsonl"
    recording.write_text("".join(json.dumps(line) + "\n" for line in recording_with_a_retry()))
    assert CliRunner().invoke(cli, ["validate", str(ROOT / "fixtures"), str(recording)]).exit_code == 0
    result = CliRunner().invoke(cli, ["validate", str(bad)])
    assert (result.exit_code, f"{bad}: raw_buffer: a retired name" in result.stdout) == (1, True)
    assert CliRunner().invoke(cli, ["validate", str(tmp_path / "absent.json")]).exit_code == 2
