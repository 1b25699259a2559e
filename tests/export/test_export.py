import csv
import io
import json
import subprocess
import sys
from contextlib import closing

import pytest

from cinga.deployment import Deployment
from pipeline.ledger.admission import admit
from pipeline.ledger.requeue import requeue
from tests.export.commands import Folder

FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@CMD", "X;=1+1"]
CONFIG = '[devices.A]\nct_ratio = 20\ntimezone = "Europe/Istanbul"'


def packet(device_id, minute, **measurements):
    sent = {"device_id": device_id, "device_time": f"2024-01-10T10:{minute:02}:00Z", "measurements": measurements}
    return json.dumps(sent) + "\n"


def filled(path):
    folder = Folder(path)
    lines = [
        packet("A", 10, P_R=-500, P_S=100, P_T=100, STATUS=4294967295),
        packet("A", 0, VRMS_R=260),
        packet("A", 20, VRMS_R=254, **{"=HYPERLINK(1)": 1}),
        *(packet(formula, 0, FQ=50) for formula in FORMULAS),
        packet("B", 0, VRMS_R=float("nan")),
        "=cmd|' /C calc'!A0\n",
    ]
    folder.replay(folder.write("packets.jsonl", "".join(lines)), "--config", folder.write("cinga.toml", CONFIG))
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return filled(tmp_path_factory.mktemp("export"))


def as_csv(folder, *arguments):
    return list(csv.reader(io.StringIO(folder.cinga("export", *arguments, "--format", "csv").stdout)))


def test_readings_come_in_device_time_with_what_was_synthesized(folder):
    first, second, _ = folder.export("readings", "--device", " a ")
    assert first == {"device_id": "A", "device_time": "2024-01-10T10:00:00Z", "stream_id": 2, "VRMS_R": 260}
    assert (second["P_TOT"], second["STATUS"]) == (-6000, 4294967295)


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        ("readings", "device_id device_time stream_id VRMS_R P_TOT"),
        ("windows", "device_id size start end count final energy_wh VRMS_R_min VRMS_R_max VRMS_R_mean VRMS_R_rms"),
        ("alarms", "device_id rule event_type device_time"),
        ("runs", "trace_id device_id stream_id terminal_status failed_stage retry_total end_to_end_ms cleanup_done"),
        ("event-log", "trace_id device_id stream_id failed_stage retry_count max_retry error_code created_at"),
        ("rejects", "reason packet"),
    ],
)
def test_both_formats_have_the_promised_columns_and_no_formula(folder, table, columns):
    records, (header, *rows) = folder.export(table), as_csv(folder, table)
    assert set(columns.split()) <= set(header) & set().union(*records)
    assert len(rows) == len(records)
    for cell in [*header, *(piece for row in rows for text in row for piece in text.split(";"))]:
        assert not cell.startswith(("=", "+", "@")) and (not cell.startswith("-") or float(cell) < 0)


def test_in_csv_numbers_stay_numbers_and_absent_is_empty(folder):
    header, *rows = as_csv(folder, "readings", "--device", "A")
    second = dict(zip(header, rows[1], strict=True))
    assert (float(second["P_TOT"]), second["STATUS"], second["VRMS_R"]) == (-6000, "4294967295", "")
    assert as_csv(folder, "readings", "--device", "=1+1")[1][0] == "'=1+1"
    assert folder.export("readings", "--device", "=1+1")[0]["device_id"] == "=1+1"


def test_csv_is_what_the_standard_library_writes(tmp_path):
    folder = Folder(tmp_path)
    lines = [packet('A,"B', 0, X=0.1, Y=-2.5), packet("C", 0, Y=1e-5), packet("C", 1, X=1e-7, Z=4)]
    folder.replay(folder.write("packets.jsonl", "".join(lines)))
    expected = io.StringIO()
    writer = csv.DictWriter(expected, ["device_id", "device_time", "stream_id", "X", "Y", "Z"])
    writer.writeheader()
    writer.writerows(folder.export("readings"))
    assert folder.cinga("export", "readings", "--format", "csv").stdout_bytes == expected.getvalue().encode()


@pytest.mark.parametrize(
    "span", [("2024-01-10T10:10:00Z", "2024-01-10T10:20Z"), ("2024-01-10 13:10", "2024-01-10 13:20")]
)
def test_from_is_included_and_to_is_not(folder, span):
    selection = ("--device", "A", "--from", span[0], "--to", span[1])
    assert [row["device_time"] for row in folder.export("readings", *selection)] == ["2024-01-10T10:10:00Z"]
    assert [row["start"] for row in folder.export("windows", "--size", "10m", *selection)] == ["2024-01-10T10:10:00Z"]


def test_a_reject_is_kept_as_it_came(folder):
    not_a_number, _ = folder.export("rejects")
    assert "VRMS_R" in not_a_number["reason"]
    assert not_a_number["packet"] == packet("B", 0, VRMS_R=float("nan")).strip()


def test_an_open_run_is_listed_as_not_cleaned_up(tmp_path):
    folder = filled(tmp_path)
    with closing(Deployment(folder.data_dir).open_db()) as db, db.write() as tx:
        requeue(tx, [1])
        admit(tx, ["A"], 10, now_us=0)
    *ended, open_run = folder.export("runs", "--device", "A")
    assert [(run["terminal_status"], run["cleanup_done"]) for run in ended] == [("completed", True)] * 3
    assert (open_run["stream_id"], open_run["terminal_status"], open_run["cleanup_done"]) == (1, None, False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["readings", "--from", "yesterday"], "not a time"),
        (["readings", "--from", "2024-01-10"], "several time zones"),
        (["readings", "--from", "2024-01-11T00:00Z", "--to", "2024-01-10T00:00Z"], "before --to"),
        (["readings", "--size", "1h"], "windows only"),
        (["rejects", "--device", "A"], "does not apply"),
    ],
)
def test_a_mistake_is_named(folder, arguments, cause):
    result = folder.cinga("export", *arguments)
    assert (result.exit_code, result.stdout) == (2, "") and cause in result.stderr


def test_a_missing_data_folder_is_an_error_and_is_not_created(tmp_path):
    result = Folder(tmp_path).cinga("export", "readings")
    assert result.exit_code == 2 and "no data" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_closed_pipe_ends_quietly(folder):
    command = [sys.executable, "-m", "cinga", "export", "windows", "--data-dir", folder.data_dir]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as export:
        export.stdout.close()
        assert (export.stderr.read(), export.wait()) == (b"", 0)
