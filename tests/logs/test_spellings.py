"""The same readings, however they are written down, give the same packets or a message."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from pipeline.errors import InputError
from tests.logs.reading import open_log, packets

seeded = settings(derandomize=True, max_examples=120, deadline=None, suppress_health_check=list(HealthCheck))
BERLIN = ZoneInfo("Europe/Berlin")
TIME_SPELLINGS = [
    lambda t: t.isoformat(),
    lambda t: t.astimezone(BERLIN).isoformat(),
    lambda t: f"{t.astimezone(ZoneInfo('America/St_Johns')):%Y-%m-%d %H:%M:%S%z}",
    lambda t: f"{t.timestamp():.0f}",
    lambda t: f"{t.timestamp() * 1000:.0f}",
    lambda t: f"{t.month}/{t.day}/{t:%Y %I:%M:%S %p}",
    *(
        lambda t, spelling=spelling: t.strftime(spelling)
        for spelling in (
            "%Y/%m/%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%d/%m/%Y %H:%M:%S.000", "%d-%b-%Y %H:%M:%S",
            "%B %d, %Y %I:%M:%S %p", "%Y%m%d%H%M%S", "%Y-%m-%d %H:%M:%S UTC",
        )
    ),
]  # fmt: skip
moments = st.integers(1_000_000_000, 1_900_000_000).map(lambda seconds: datetime.fromtimestamp(seconds, UTC))
numbers = st.builds(
    lambda digits, places: Decimal(digits).scaleb(-places), st.integers(-(10**8), 10**8), st.integers(0, 4)
)


def utc(moment):
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


@seeded
@given(
    rows=st.lists(st.tuples(moments, numbers), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t|"),
    marks=st.sampled_from([(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\u00a0")]),
    spell_time=st.sampled_from(TIME_SPELLINGS),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    top=st.sampled_from(["", "\ufeff", "sep={}\n", 'Site 7, "north"; export\n\nSerial{}123\n']),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    padding=st.sampled_from(["", " "]),
    quote_all=st.booleans(),
)
def test_any_spelling_is_read_right_or_refused_as_ambiguous(
    tmp_path, rows, separator, marks, spell_time, case, top, newline, padding, quote_all
):
    assume((separator, marks) != (",", (",", ".")))  # between commas, 1.000 is one

    def line(*cells):
        quoted = (f'"{cell}"' if quote_all or separator in cell else cell for cell in cells)
        return separator.join(padding + cell + padding for cell in quoted) + newline

    def spell(number):
        return f"{number:,f}".translate({ord("."): marks[0], ord(","): marks[1]})

    header = line(*map(case, ("device_id", "device_time", "P_TOT")))
    log = top.format(separator) + "".join(header + line("241408E4", spell_time(t), spell(n)) for t, n in rows)
    try:
        read = packets(tmp_path, log)
    except InputError as error:
        days_could_be_months = "day or month first" in str(error) and all(t.day <= 12 for t, _ in rows)
        marks_could_group = "decimal mark or a thousands" in str(error) and all(
            sum(map(spell(n).count, ".,")) <= 1 and n.as_tuple().exponent in (0, -3) for _, n in rows
        )
        assert days_could_be_months or marks_could_group
    else:
        expected = [
            {"device_id": "241408E4", "device_time": utc(t), "measurements": {"P_TOT": float(n)}} for t, n in rows
        ]
        assert read == expected


@seeded
@given(
    step_min=st.sampled_from([1, 7, 10, 15, 30, 45, 60]),
    lead_min=st.integers(61, 180),
    newest_first=st.booleans(),
    change=st.sampled_from([datetime(2024, 10, 27, 1, tzinfo=UTC), datetime(2024, 3, 31, 1, tzinfo=UTC)]),
)
def test_local_times_across_a_change_of_summer_time(tmp_path, step_min, lead_min, newest_first, change):
    times = [change + timedelta(minutes=minute) for minute in range(-lead_min, 200, step_min)]
    times = times[::-1] if newest_first else times
    rows = [f"{device},{t.astimezone(BERLIN):%Y-%m-%d %H:%M},1000\n" for t in times for device in "AB"]
    read = packets(tmp_path, "device_id,device_time,P_TOT\n" + "".join(rows), zone=BERLIN)
    assert [packet["device_time"] for packet in read] == [utc(t) for t in times for _ in "AB"]


@seeded
@given(st.integers(0, 10**7))
def test_scaling_is_exact(tmp_path, watt_hours):
    log = f"t;WH\n2024-01-01 00:00;{watt_hours // 1000},{watt_hours % 1000:03}\n"
    log_map = 'device_id = "A"\ntime = "t"\ndecimal = ","\n[columns]\nAE_TOT = { column = "WH", scale = 1000 }'
    assert packets(tmp_path, log, log_map)[0]["measurements"] == {"AE_TOT": watt_hours}


@seeded
@given(st.lists(st.text('0123456789,;."-: \t\nTe#\0\u00e9', max_size=30), max_size=5))
def test_no_row_crashes_the_reader_or_spoils_the_good_row_before_it(tmp_path, junk):
    log = "device_id,device_time,FQ\nA,2024-01-01 00:00,50.5\n" + "".join(
        f"A,{row}\nA,2024-01-01,{row}\n" for row in junk
    )
    try:
        entries = list(open_log(tmp_path, log).entries())
    except InputError as error:
        assert "in the map" in str(error)
    else:
        assert b'"FQ":50.5' in entries[0].packet
        assert "\n".join(entry.text for entry in entries) + "\n" == log.partition("\n")[2]


@pytest.mark.parametrize(
    "marker", ["", "1.#QNAN", "1,#QNAN", "-1.#IND", "1.#INF", "NaN", "-inf", "n/a", "---", "#DIV/0!"]
)
def test_a_marker_for_no_value_is_never_a_number(tmp_path, marker):
    log = f"device_id;device_time;VRMS_R;VRMS_S\nA;2024-01-01 00:00;230;{marker}\n"
    assert packets(tmp_path, log)[0]["measurements"] == {"VRMS_R": 230}
