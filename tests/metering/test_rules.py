import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cinga.tables import Selection, alarms
from pipeline.config.file import parse_config
from pipeline.errors import InputError
from pipeline.stage import Stage
from pipeline.times import to_us
from services.rule import STAGE
from tests.metering.meter import Meter, at, examples, lines, packet, phases, series

HEALTHY = phases("VRMS", 230, 230, 230)


@pytest.mark.parametrize(
    ("values", "settings", "rules"),
    [
        (phases("VRMS", 253, 230, 207) | {"FQ": 52}, {}, []),
        (phases("VRMS", 230, 253.01, 230), {}, ["over_voltage"]),
        (phases("VRMS", 230, 230, 206.99) | {"FQ": 47}, {}, ["under_voltage"]),
        (phases("VRMS", 114, 114, 114), {}, ["under_voltage"]),
        ({"FQ": 46.99}, {}, ["frequency"]),
        ({"FQ": 52.01}, {}, ["frequency"]),
        (phases("VRMS", 230, 0.3, 230), {}, ["lost_phase"]),
        (phases("VRMS", 0, 0.3, 230), {}, ["lost_phase"]),
        (lines(415, 416, 415), {}, []),
        (lines(415, 416, 415) | phases("VRMS", 0, 0, 0), {}, []),
        (lines(440, 440, 440), {}, ["over_voltage"]),
        (lines(400, 400, 385), {}, ["voltage_unbalance"]),
        (lines(230, 230, 400), {}, ["lost_phase", "under_voltage", "voltage_unbalance"]),
        (phases("VRMS", 120, 132, 108) | {"FQ": 60}, {"nominal_voltage": 120, "nominal_frequency": 60}, []),
        ({"VRMS_R": 132.1, "FQ": 56}, {"nominal_voltage": 120, "nominal_frequency": 60}, ["frequency", "over_voltage"]),
        ({"VRMS_R": 100}, {"vt_ratio": 200, "nominal_voltage": 20_000}, []),
        ({"VRMS_R": 260}, {"rules": {"over_voltage": {"enabled": False}}}, []),
        ({"VRMS_R": 246}, {"rules": {"over_voltage": {"above": 245}}}, ["over_voltage"]),
        (lines(0.2, 0.02, 0.06), {"rules": {"lost_supply": {"enabled": False}}}, []),
        (phases("P", 5, 5, 5), {"rules": {"peak": {"variable": "P_TOT", "above": 14}}}, ["peak"]),
    ],
)
def test_what_one_reading_triggers(values, settings, rules):
    assert Meter([packet(0, **values)], **settings).alarms() == [(rule, "triggered", 0) for rule in rules]


@examples(25)
@given(st.lists(st.floats(0, 5), min_size=3, max_size=3), st.floats(0, 400), st.booleans())
def test_any_noise_on_a_dead_line_is_only_a_lost_supply(noise, hertz, with_neutral):
    values = lines(*noise) | (phases("VRMS", *noise) if with_neutral else {})
    assert Meter([packet(0, FQ=hertz, **values)]).alarms() == [("lost_supply", "triggered", 0)]


@examples(60)
@given(
    st.lists(st.sampled_from([0, 7, 8, 9, 10, 11, 11, 30]), max_size=30),
    st.sampled_from([0, 2]),
    st.sampled_from([0, 60, 150]),
    st.sampled_from([0, 300]),
)
def test_hysteresis_duration_and_cooldown_match_the_oracle(amperes, hysteresis, for_sec, cooldown_sec):
    expected = []
    for index, value in enumerate(amperes):
        if expected and expected[-1][1] == "triggered":
            if value <= 10 - hysteresis:
                expected.append(("load", "reset", index * 60))
            continue
        needed = -(-for_sec // 60)
        held = index >= needed and min(amperes[index - needed : index + 1]) > 10
        if held and (not expected or index * 60 >= expected[-2][2] + cooldown_sec):
            expected.append(("load", "triggered", index * 60))
    rule = {"variable": "IRMS_R", "above": 10, "hysteresis": hysteresis, "for_sec": for_sec}
    assert Meter(series("IRMS_R", amperes), rules={"load": rule | {"cooldown_sec": cooldown_sec}}).alarms() == expected


def test_a_status_bit():
    meter = Meter(
        series("STATUS", [1, 2**31 + 1, 2**31, 1]), rules={"door": {"bit": 31}, "mains": {"bit": 0, "when": 0}}
    )
    assert meter.alarms() == [
        ("door", "triggered", 60),
        ("mains", "triggered", 120),
        ("door", "reset", 180),
        ("mains", "reset", 180),
    ]


def test_an_absent_value_resets_nothing():
    readings = [phases("VRMS", 0, 230, 230), phases("VRMS", None, 230, 230), {"RSSI": 3}, HEALTHY]
    meter = Meter([packet(index, **values) for index, values in enumerate(readings)])
    assert meter.alarms() == [("lost_phase", "triggered", 0), ("lost_phase", "reset", 3)]


def test_old_readings_and_reprocessing_leave_the_log_as_it_was():
    meter = Meter([packet(60, VRMS_R=260), packet(0, VRMS_R=100), packet(59, VRMS_R=230), packet(30, VRMS_R=230)])
    meter.restart(vt_ratio=0.5)
    meter.reprocess()
    assert meter.alarms() == [("over_voltage", "triggered", 60)]


def test_switching_a_rule_off_resets_its_alarm():
    meter = Meter([packet(0, VRMS_R=260)])
    meter.restart(rules={"over_voltage": {"enabled": False}})
    meter.send([packet(1, VRMS_R=260)])
    assert meter.alarms() == [("over_voltage", "triggered", 0), ("over_voltage", "reset", 1)]


def test_a_repeat_of_the_same_run_announces_its_alarms_again():
    seen = []
    spy = Stage("rule", lambda reading: seen.append(reading) or STAGE.apply(reading), STAGE.load)
    meter = Meter([packet(0, VRMS_R=260)], stand_ins=[spy])
    with meter.db.read() as tx:
        [seen[0].state] = STAGE.load(tx, seen)
    repeat = STAGE.apply(seen[0])
    alarm = {"rule": "over_voltage", "event_type": "triggered", "variable": "VRMS_R", "value": 260}
    assert (list(repeat.rows), repeat.data) == ([], {"result": "success", "alarms": [alarm]})


def test_the_log_is_filtered_by_device_and_time():
    meter = Meter([*series("VRMS_R", [260, 230, 260]), packet(60, "OTHER", VRMS_R=260)])
    with meter.db.read() as tx:
        [alarm] = alarms(tx, Selection("M", to_us(at(60)), to_us(at(120))))
    assert (alarm["event_type"], alarm["device_time"], alarm["value"]) == ("reset", "2024-05-06T10:01:00Z", 230)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"overvoltage": {"above": 250}}, "overvoltage: is not a built-in rule"),
        ({"hot": {"variable": "TEMP", "above": 80}}, "hot: unknown name TEMP"),
        ({"hot": {"variable": "FQ", "over": 80}}, "hot.over: unknown key"),
        ({"band": {"variable": "FQ", "above": 49, "below": 51}}, "band: could never reset"),
        ({"door": {"bit": 32}}, "door.bit"),
        ({"door": {"bit": 1, "variable": "FQ"}}, "door: `bit` is for STATUS"),
        ({"lost_phase": {"above": 1}}, "lost_phase: takes only `below`"),
    ],
)
def test_a_bad_rule_is_refused_at_start_up(rules, message):
    with pytest.raises(InputError, match=rf"^defaults\.rules.*{re.escape(message)}"):
        parse_config({"defaults": {"rules": rules}})


def test_each_packet_of_one_instant_is_judged_once():
    meter = Meter([packet(0, IRMS_R=5), packet(0, VRMS_R=260), packet(0, VRMS_R=230)])
    meter.reprocess()
    assert meter.alarms() == [("over_voltage", "triggered", 0), ("over_voltage", "reset", 0)]
