import cmath
import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.config.file import parse_config
from pipeline.errors import InputError
from tests.metering.meter import Meter, examples, lines, packet, phases


def values_of(measurements, **defaults):
    return Meter([packet(0, **measurements)], **defaults).readings()[0]


def test_the_contracts_example():
    measured = phases("VRMS", 229.63, 229.41, 229.619) | phases("IRMS", 12.6286, 12.3104, 12.3483)
    values = values_of(measured, ct_ratio=20)
    assert (values["VRMS_A"], values["IRMS_A"]) == (229.553, 248.582)


def test_the_published_unbalance_example():
    values = values_of(phases("VRMS", 462, 463, 455) | lines(462, 463, 455))
    assert (round(values["VRMS_IMB"], 3), round(values["VRMS_U2"], 4)) == (1.087, 1.0914)


@pytest.mark.parametrize(("volts", "percent"), [((400.1, 400.1, 400.1), 0), ((400, 1, 1), 100), ((0, 0, 0), None)])
def test_negative_sequence_at_its_ends(volts, percent):
    assert values_of(lines(*volts)).get("VRMS_U2") == percent


@examples(30)
@given(st.floats(0, 0.9), st.floats(0, 2 * math.pi))
def test_negative_sequence_is_that_of_the_phasors(share, angle):
    turn = cmath.rect(1, 2 * math.pi / 3)
    volts = [abs(400 * turn**-phase + cmath.rect(400 * share, angle) * turn**phase) for phase in range(3)]
    assert values_of(lines(*volts))["VRMS_U2"] == pytest.approx(100 * share, abs=2e-6)


@examples(40)
@given(
    st.dictionaries(
        st.sampled_from([f"{kind}_{phase}" for kind in ("IRMS", "P", "S") for phase in "RST"]),
        st.sampled_from([None, 0, 0.001, 2.5, -40, 811]),
    ),
    st.sampled_from([1, 20]),
)
def test_a_value_is_made_exactly_when_all_its_inputs_are_there(changes, ratio):
    raw = phases("IRMS", 1, 2, 4) | phases("P", 10, 20, 30) | phases("S", 0, 0, 70) | changes
    expected = {name: value * ratio for name, value in raw.items() if value is not None}
    currents, powers, apparent = ([expected.get(f"{kind}_{phase}") for phase in "RST"] for kind in ("IRMS", "P", "S"))
    if None not in currents:
        mean = expected["IRMS_A"] = sum(currents) / 3
        if mean:
            expected["IRMS_IMB"] = max(abs(current - mean) for current in currents) / mean * 100
    expected |= {name: sum(parts) for name, parts in (("P_TOT", powers), ("S_TOT", apparent)) if None not in parts}
    if "P_TOT" in expected and expected.get("S_TOT"):
        expected["PF_TOT"] = expected["P_TOT"] / expected["S_TOT"]
    assert values_of(raw | {"FQ": 50}, ct_ratio=ratio) == pytest.approx(expected | {"FQ": 50}, abs=1e-6)


def test_a_measured_total_is_kept_even_when_it_is_zero():
    meter = Meter([packet(0, P_TOT=0, **phases("P", 1, 2, 3), **phases("S", 2, 3, 5))])
    assert meter.query("SELECT data FROM synthesis_power") == [('{"S_TOT":10.0,"PF_TOT":0.0}',)]


def test_a_devices_own_average_gives_way_unless_it_is_declared():
    sent = phases("IRMS", 1, 2, 3) | {"IRMS_A": 1}
    assert Meter([packet(0, **sent)], ct_ratio=20).windows()[0]["IRMS_A_mean"] == 40
    assert Meter([packet(0, **sent)], ct_ratio=20, variables=["IRMS_A"]).windows()[0]["IRMS_A_mean"] == 1


def test_formulas_build_on_each_other_and_go_to_the_table_of_their_inputs():
    formulas = {
        "COST": "_KWH * 0.25",
        "_KWH": "AE_TOT / 1000",
        "HALF": "VRMS_A / 2",
        "VA": "HALF * IRMS_R",
        "HOT": "max(TEMP - 20, 0) ** 2",
        "VRMS_IMB": "",
    }
    sent = packet(0, AE_TOT=8000, IRMS_R=2, TEMP=23, **phases("VRMS", 229, 230, 231))
    meter = Meter([sent], formulas=formulas, variables=["TEMP"])
    assert meter.query("SELECT data FROM synthesis_energy") == [('{"COST":2.0}',)]
    assert meter.query("SELECT data FROM synthesis_voltage") == [('{"VRMS_A":230.0,"HALF":115.0}',)]
    assert (meter.readings()[0]["VA"], meter.windows()[0]["HOT_max"]) == (230, 9)


@pytest.mark.parametrize(
    "formula",
    ["1 / (FQ - 50)", "FQ % 0", "sqrt(-FQ)", "log(0 * FQ)", "(-FQ) ** 0.5", "9**9**9**9", "FQ * 1e307", "exp(FQ * FQ)"],
)
def test_a_result_that_is_no_number_is_absent(formula):
    assert values_of({"FQ": 50}, formulas={"X": formula, "Y": "X + 1", "Z": "FQ"}) == {"FQ": 50, "Z": 50}


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        ({"X": "VRMS_Q + 1"}, "X: unknown name VRMS_Q"),
        ({"X": "vrms_a"}, "it is spelled VRMS_A"),
        ({"X": "Y", "Y": "X"}, "a cycle: X needs Y needs X"),
        ({"VRMS_A": "VRMS_IMB"}, "a cycle"),
        ({"X": "open(FQ)"}, "unknown function open"),
        ({"X": "FQ.real"}, "only arithmetic"),
        ({"X": "[FQ] * 9"}, "only arithmetic"),
        ({"X": "'a'"}, "only arithmetic"),
        ({"X": "1e999"}, "only arithmetic"),
        ({"X": "FQ if FQ else 0"}, "only arithmetic"),
        ({"X": "max(FQ, 1, key=abs)"}, "only arithmetic"),
        ({"X": "FQ ^ 2"}, "a power is written **"),
        ({"X": "FQ # mains\n + 1"}, "a comment goes outside"),
        ({"X": "FQ +"}, "X: invalid syntax"),
        ({"X": "min(FQ)"}, "min takes two values or more"),
        ({"X": "-" * 900 + "FQ"}, "nested deeper"),
        ({"X": "FQ+" * 400 + "1"}, "longer than"),
        ({"X; y": "FQ"}, "cannot be the name"),
        ({"device_id": "FQ"}, "cannot be the name"),
        ({f"X{n}": "FQ" for n in range(201)}, "more than 200"),
    ],
)
def test_a_bad_formula_is_refused_at_start_up(formulas, message):
    with pytest.raises(InputError, match=rf'^devices\."M"\.formulas: .*{re.escape(message)}'):
        parse_config({"devices": {"m": {"formulas": formulas}}})


def test_a_devices_formulas_add_to_the_defaults():
    config = parse_config(
        {"defaults": {"formulas": {"KW": "P_TOT / 1000"}}, "devices": {"M": {"formulas": {"MW": "KW / 1000"}}}}
    )
    names = [config.metering.for_device(device_id).compiled_formulas.names for device_id in ("M", "OTHER")]
    assert (names[0] - names[1], "KW" in names[1]) == ({"MW"}, True)
