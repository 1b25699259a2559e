import json

import pytest

from pipeline.errors import InputError
from simulator.logs.layout import MapNeeded
from simulator.logs.source import MAX_LINE_CHARS
from tests.logs.reading import open_log, packets, problems

HEADER = "device_id,device_time,VRMS_R\n"
GOOD = "A,2024-01-01 00:00,230.5\n"
PUMP_MAP = """
device_id = "pump-7"
time = ["Date", "Time"]
time_format = "%d.%m.%Y %H:%M:%S"
timezone = "Europe/Berlin"
missing = ["6276.7"]

[columns]
IRMS_R = "A1"
P_TOT = { column = "P(SUM)", scale = 1000 }
"""
PACKET = {"device_id": "A", "device_time": "2024-01-01T00:00:00Z", "measurements": {"VRMS_R": 230.5}}


def test_a_mapped_log(tmp_path):
    log = "Date\tTime\tA1\tUnit\tP(SUM)\tUnit\n01.07.2024\t12:00:00\t6276,70\tA\t1,001\tKW\n"
    assert packets(tmp_path, log, PUMP_MAP) == [
        {"device_id": "PUMP-7", "device_time": "2024-07-01T10:00:00Z", "measurements": {"P_TOT": 1001}}
    ]


@pytest.mark.parametrize("device_id", ["241408E4", "000012300007", "1.50"])
def test_an_id_that_looks_like_a_number_stays_text(tmp_path, device_id):
    assert packets(tmp_path, f"{HEADER}{device_id},2024-01-01 00:00,230\n")[0]["device_id"] == device_id


@pytest.mark.parametrize("header", ["Irms_A", "IRMS_A", "irms a"])
def test_phase_a_is_never_taken_for_the_average(tmp_path, header):
    log = f"device_id,device_time,VRMS_R,{header}\nA,2024-01-01 00:00,230,5\n"
    with pytest.raises(MapNeeded, match="may mean IRMS_R") as needed:
        open_log(tmp_path, log)
    assert packets(tmp_path, log, needed.value.starter)[0]["measurements"] == {"VRMS_R": 230, "IRMS_R": 5}


def test_a_starter_map_works_as_it_stands(tmp_path):
    log = 'Export\nTimestamp;Voltage L1 (V);P total [kW];Say "hi"\n2024-01-01 00:00;230,5;1,5;x\n'
    with pytest.raises(MapNeeded, match="line 2") as needed:
        open_log(tmp_path, log)
    assert packets(tmp_path, log, needed.value.starter)[0]["measurements"] == {"VRMS_R": 230.5, "P_TOT": 1500}


def test_a_starter_map_sees_a_unit_beside_the_value(tmp_path):
    log = "Date\tTime\tA1\tUnit\tWH\tUnit\n13.09.2013\t12:30:27\t66,92\tACA\t3,338\tKWH\n"
    with pytest.raises(MapNeeded) as needed:
        open_log(tmp_path, log)
    assert packets(tmp_path, log, needed.value.starter)[0]["measurements"] == {"IRMS_R": 66.92, "AE_TOT": 3338}


def test_without_a_map_a_name_in_capitals_is_a_variable_and_others_are_listed(tmp_path):
    log = "device_id,device_time,VRMS_R,TEMP_C,NOTE,remarks\nA,2024-01-01 00:00,230,21.5,ok,7\n"
    assert packets(tmp_path, log)[0]["measurements"] == {"VRMS_R": 230, "TEMP_C": 21.5}
    assert open_log(tmp_path, log).ignored_columns == ["remarks"]


def test_joined_logs_may_order_their_columns_differently(tmp_path):
    log = HEADER + GOOD + "\ufeffVRMS_R,device_time,device_id\n230.5,2024-01-01 00:00,A\n"
    assert packets(tmp_path, log) == [PACKET, PACKET]


def test_a_row_of_units_holds_no_reading_but_only_below_a_header(tmp_path):
    units = ",UTC,[V]\n"
    assert packets(tmp_path, (HEADER + units + GOOD) * 2) == [PACKET, PACKET]
    assert list(problems(tmp_path, HEADER + GOOD + units)) == [3]


@pytest.mark.parametrize(
    ("unit", "scale", "watts"),
    [("kW", 1000, 1500), ("KW", 1000, 1500), ("MW", 1_000_000, 1.5e6), ("mW", 0.001, 0.0015)],
)
def test_a_unit_with_a_prefix_is_never_read_as_watts(tmp_path, unit, scale, watts):
    log = f"device_id,device_time,P_TOT\n,,{unit}\nA,2024-01-01 00:00,1.5\n"
    with pytest.raises(InputError, match=f"line 2: P_TOT is in '{unit}'.*scale = {scale}$"):
        open_log(tmp_path, log)
    scaled = f'columns.P_TOT = {{ column = "P_TOT", scale = {scale} }}'
    assert packets(tmp_path, log, scaled)[0]["measurements"] == {"P_TOT": watts}
    log = f"device_id,device_time,P total ({unit})\nA,2024-01-01 00:00,1.5\n"
    with pytest.raises(MapNeeded) as needed:
        open_log(tmp_path, log)
    assert packets(tmp_path, log, needed.value.starter)[0]["measurements"] == {"P_TOT": watts}


@pytest.mark.parametrize("clock", ["18:00:00", "6:00 PM", "0,75"])
def test_a_spreadsheets_day_number_may_have_its_clock_beside_it(tmp_path, clock):
    log = f"device_id;Date;Time;FQ\nA;45292;{clock};50\n"
    with pytest.raises(InputError, match='time_format = "spreadsheet"'):
        open_log(tmp_path, log)
    assert packets(tmp_path, log, 'time_format = "spreadsheet"')[0]["device_time"] == "2024-01-01T18:00:00Z"


def test_a_minus_may_follow_its_number(tmp_path):
    log = "device_id;device_time;P_TOT\nA;2024-01-01 00:00;1.234,5-\n"
    assert packets(tmp_path, log)[0]["measurements"] == {"P_TOT": -1234.5}


def test_a_quoted_cell_may_span_lines(tmp_path):
    log = f'{HEADER[:-1]},"the\nnote"\n{GOOD[:-1]},"one\ntwo"\nA,soon,1,\n'
    assert list(problems(tmp_path, log)) == [5]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("A,2024-01-01 00:01,about 230", "VRMS_R: 'about 230' is not a number"),
        ("A,2024-01-01 00:01,1e999", "too large"),
        ("A,2024-01-01 00:01,2_30", "not a number"),
        ("A,2024-01-01 00:01,-230-", "not a number"),
        ("3.56938E+14,2024-01-01 00:01,230", "rounded by a spreadsheet"),
        ("A,2024-01-01 00:01,230,5", "4 cells"),
        ("A,2024-01-01 00:0", "2 cells"),
        ('A,2024-01-01 00:01,"23', "1 cells"),
        ("A,2024-02-30 00:01,230", "not a time"),
        ("A,1.71024E+12,230", "not a time"),
        ("A,,230", "time is missing"),
        (",2024-01-01 00:01,230", "device id is missing"),
        ("A,2024-03-31 02:30,230", "does not exist in Europe/Berlin"),
        ("G\udce9N,2024-01-01 00:01,230", "not UTF-8"),
        pytest.param("A," * MAX_LINE_CHARS, "1 cells", id="endless"),
    ],
)
def test_a_bad_row_is_named_by_line_and_its_neighbours_go_on(tmp_path, row, cause):
    log = (HEADER + GOOD + row + "\n" + GOOD).encode(errors="surrogateescape")
    before, bad, after = open_log(tmp_path, log, 'timezone = "Europe/Berlin"').entries()
    assert bad.line == 3 and cause in bad.problem
    assert before.packet == after.packet is not None


@pytest.mark.parametrize(
    ("rows", "message", "setting", "expected"),
    [
        ("A;01/02/2024 10:00;230", 'line 2.*"%d/%m/%Y %H:%M" or "%m/%d/%Y %H:%M"', 'time_format = "%m/%d/%Y %H:%M"',
         ("2024-01-02T09:00:00Z", 230)),
        ("A;2024-01-01 10:00;1.234", "line 2: '1.234'.*set decimal", 'decimal = ","', ("2024-01-01T09:00:00Z", 1234)),
        ("A;13.02.24 10:00;230", "time_format", 'time_format = "%d.%m.%y %H:%M"', ("2024-02-13T09:00:00Z", 230)),
        ("A;45292,5;230", "line 2.*spreadsheet", 'time_format = "spreadsheet"', ("2024-01-01T11:00:00Z", 230)),
        ("A;2024-10-27 02:30;230\nA;2024-10-27 03:00;230", "line 2.*came twice", 'starts_in_repeated_hour = "second"',
         ("2024-10-27T01:30:00Z", 230)),
    ],
)  # fmt: skip
def test_an_ambiguity_names_the_setting_that_settles_it(tmp_path, rows, message, setting, expected):
    log, zone = f"device_id;device_time;VRMS_R\n{rows}\n", 'timezone = "Europe/Berlin"\n'
    with pytest.raises(InputError, match=message):
        open_log(tmp_path, log, zone)
    first = packets(tmp_path, log, zone + setting)[0]
    assert (first["device_time"], first["measurements"]["VRMS_R"]) == expected


def test_a_clock_in_an_unread_column_is_not_lost(tmp_path):
    log = "device_id,Date,Hour,VRMS_R\nA,2024-01-01,10:30,230\n"
    with pytest.raises(InputError, match="add 'Hour' to time"):
        open_log(tmp_path, log)
    assert packets(tmp_path, log, 'time = ["Date", "Hour"]')[0]["device_time"] == "2024-01-01T10:30:00Z"


def test_evidence_late_in_a_long_file_settles_its_first_row(tmp_path):
    log = "device_id;device_time;P_TOT\n" + "A;01/02/2024 10:00;1.234\n" * 5000 + "A;01/13/2024 10:00;12,5\n"
    first = packets(tmp_path, log)[0]
    assert (first["device_time"], first["measurements"]) == ("2024-01-02T10:00:00Z", {"P_TOT": 1234})


@pytest.mark.parametrize(
    ("map_text", "message"),
    [
        ('time_zone = "UTC"', "time_zone: unknown key"),
        ('[columns]\nVRMS_R = { column = "V", scal = 2 }', "columns.VRMS_R.scal: unknown key"),
        ('timezone = "Berlin"', "not a time zone"),
        ("device_id = 12300007", "device_id: .*string"),
        ('time_format = "DD.MM.YYYY"', "lacks the year"),
        ('time_format = "%Y-%m-%d %H:%M %p"', "ignore AM and PM"),
        ('[columns]\nIRMS_A = "VRMS_R"', "IRMS_A is computed"),
        ('[columns]\nVRMS_R = "VRMS_R"\ntimezone = "UTC"', "move it above"),
        ('[columns]\nVRMS_R = "VRMS_X"', "line 1: no column is headed 'VRMS_X'.*did you mean 'VRMS_R'"),
        ('[columns]\nVRMS_R = "Unit"', "2 columns are headed 'Unit'.*position such as 4"),
    ],
)
def test_a_mistake_in_a_map_is_named(tmp_path, map_text, message):
    with pytest.raises(InputError, match=message):
        open_log(tmp_path, f"{HEADER[:-1]},Unit,Unit\n{GOOD[:-1]},V,V\n", map_text)


def test_another_encoding_is_a_setting(tmp_path):
    with pytest.raises(InputError, match="encoding"):
        open_log(tmp_path, (HEADER + GOOD).encode("utf-16"))
    assert packets(tmp_path, (HEADER + GOOD).encode("utf-16"), 'encoding = "utf-16"') == [PACKET]


@pytest.mark.parametrize(
    "text",
    [
        "{0}\n{0}", "\ufeff{0}\r\n\r\n  \r\n{0}\r\n", "[{0},{0}]", "[\n{1},\n{1}\n]\n", "{1}\n{1}\n",
    ],
)  # fmt: skip
@pytest.mark.parametrize("name", ["packets.JSONL", "packets.txt"])
def test_packet_files(tmp_path, text, name):
    assert packets(tmp_path, text.format(json.dumps(PACKET), json.dumps(PACKET, indent=2)), name=name) == [PACKET] * 2


def test_an_array_larger_than_the_read_buffer(tmp_path):
    entries = list(open_log(tmp_path, json.dumps([PACKET] * 20_000, indent=4), name="p.json").entries())
    assert {entry.packet for entry in entries} == {entries[0].packet}
    assert [entry.line for entry in entries] == list(range(2, 140_002, 7))


@pytest.mark.parametrize("broken", ['{"device_id":', "{", '[{"device_id"'])
@pytest.mark.parametrize("good_before", [0, 1, 2])
def test_a_broken_line_near_the_top_does_not_hide_the_others(tmp_path, broken, good_before):
    lines = [*[json.dumps(PACKET)] * good_before, broken, json.dumps(PACKET)]
    assert [entry.text for entry in open_log(tmp_path, "\n".join(lines) + "\n", name="p.jsonl").entries()] == lines


def test_a_syntax_error_in_an_array_is_found_before_any_packet_is_given(tmp_path):
    with pytest.raises(InputError, match="line 3: not JSON"):
        open_log(tmp_path, f'[\n{json.dumps(PACKET)},\n{{"device_id" 7}}]', name="p.json")
