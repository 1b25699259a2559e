"""The measured variables. Adding one is one line in `VARIABLES`."""

from enum import Flag, auto
from typing import NamedTuple


class Ratio(Flag):
    """Which transformer ratios scale a variable."""

    NONE = 0
    CT = auto()
    VT = auto()


class Variable(NamedTuple):
    unit: str
    ratio: Ratio
    table: str


def _each(prefix: str, suffixes: str, variable: Variable) -> dict[str, Variable]:
    return {f"{prefix}_{suffix}": variable for suffix in suffixes.split()}


UNLISTED = Variable("", Ratio.NONE, "measurements_device")
REGISTER_TABLE = "measurements_register"  # unsigned 32-bit integers, which are never scaled

VARIABLES: dict[str, Variable] = {
    **_each("VRMS", "R S T RS ST TR", Variable("V", Ratio.VT, "measurements_voltage")),
    "FQ": Variable("Hz", Ratio.NONE, "measurements_voltage"),
    **_each("IRMS", "R S T", Variable("A", Ratio.CT, "measurements_current")),
    **_each("P", "R S T TOT", Variable("W", Ratio.CT | Ratio.VT, "measurements_power")),
    **_each("Q", "R S T TOT", Variable("var", Ratio.CT | Ratio.VT, "measurements_power")),
    **_each("S", "R S T TOT", Variable("VA", Ratio.CT | Ratio.VT, "measurements_power")),
    **_each("PF", "R S T TOT", Variable("", Ratio.NONE, "measurements_power")),
    **_each("AE", "TOT EXP_TOT", Variable("Wh", Ratio.CT | Ratio.VT, "measurements_energy")),
    "B_IV": Variable("V", Ratio.NONE, "measurements_device"),
    "RSSI": Variable("", Ratio.NONE, "measurements_device"),
    "STATUS": Variable("", Ratio.NONE, REGISTER_TABLE),
}

REGISTERS = frozenset(name for name, variable in VARIABLES.items() if variable.table == REGISTER_TABLE)
