"""A device's alarm rules: the built-in ones, scaled to its nominal values, with its `rules` table laid over them."""

import math
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from pipeline.catalogue import REGISTERS
from pipeline.config.section import Section
from pipeline.formulas import unknown_name
from pipeline.times import seconds_to_us

MAX_RULES = 200
LOST_SUPPLY = "lost_supply"
LOST_PHASE = "lost_phase"

Level = Annotated[float, Field(strict=True)]
Seconds = Annotated[float, Field(ge=0, le=1e8, strict=True)]
Names = Annotated[list[str], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]


class RuleSettings(Section):
    """One table under `rules`. For a built-in rule, the keys that it leaves out keep their defaults."""

    enabled: Annotated[bool, Field(strict=True)] = True
    variable: Annotated[Names, Field(min_length=1)] | None = None
    above: Level | None = None
    below: Level | None = None
    bit: Annotated[int, Field(ge=0, le=31, strict=True)] | None = None
    when: Literal[0, 1] | None = None
    hysteresis: Annotated[Level, Field(ge=0)] | None = None
    for_sec: Seconds = 0
    cooldown_sec: Seconds = 0


class Rule(NamedTuple):
    name: str
    variables: tuple[str, ...]  # none for a built-in rule that watches the supply's voltages
    above: float
    below: float
    hysteresis: float
    bit: int | None
    hold_us: int
    cooldown_us: int
    needs_supply: bool  # a dead line's noise means nothing to it


def _built_in(volts: float, hertz: float) -> dict[str, dict[str, Any]]:
    def share(nominal: float, percent: float) -> float:
        return round(nominal * percent / 100, 6)

    return {
        LOST_SUPPLY: {"below": share(volts, 10), "hysteresis": share(volts, 2)},
        LOST_PHASE: {"below": share(volts, 10), "hysteresis": share(volts, 2)},
        "over_voltage": {"above": share(volts, 110), "hysteresis": share(volts, 1)},
        "under_voltage": {"below": share(volts, 90), "hysteresis": share(volts, 1)},
        "frequency": {"variable": ["FQ"], "above": share(hertz, 104), "below": share(hertz, 94), "hysteresis": 0.1},
        "voltage_unbalance": {"variable": ["VRMS_U2"], "above": 2, "hysteresis": 0.2},
    }


def _build(name: str, written: RuleSettings, default: Mapping[str, Any], known: Collection[str]) -> Rule:
    keys = {**default, **written.model_dump(exclude_none=True)}
    variables = tuple(keys.get("variable", ["STATUS"] if "bit" in keys else []))
    above, below, hysteresis = keys.get("above", math.inf), keys.get("below", -math.inf), keys.get("hysteresis", 0.0)
    if unknown := [variable for variable in variables if variable not in known]:
        raise ValueError(unknown_name(unknown[0], known))
    if name in (LOST_SUPPLY, LOST_PHASE) and keys.keys() & {"variable", "above", "bit"}:
        raise ValueError("takes only `below` as its condition")
    if "bit" in keys:
        if keys.keys() & {"above", "below", "hysteresis"} or not REGISTERS.issuperset(variables):
            raise ValueError("`bit` is for STATUS, and goes without `above`, `below` and `hysteresis`")
        above, below = (0, below) if keys.get("when", 1) else (above, 1)
    elif "when" in keys:
        raise ValueError("`when` needs `bit`")
    elif not default and not (variables and keys.keys() & {"above", "below"}):
        raise ValueError("is not a built-in rule, so it needs `variable` with `above` or `below`, or else `bit`")
    elif below + hysteresis > above - hysteresis:
        raise ValueError("could never reset: `below` must be under `above`, by twice the hysteresis")
    hold_us, cooldown_us = seconds_to_us(written.for_sec), seconds_to_us(written.cooldown_sec)
    needs_supply = bool(default) and name != LOST_SUPPLY
    return Rule(name, variables, above, below, hysteresis, written.bit, hold_us, cooldown_us, needs_supply)


class RuleBook(NamedTuple):
    rules: tuple[Rule, ...]  # those that are enabled
    dead_volts: float  # a line under this carries no supply, whether or not that raises an alarm


def build_rules(written: Mapping[str, RuleSettings], volts: float, hertz: float, known: Collection[str]) -> RuleBook:
    """Raises ValueError, which names the rule."""
    if len(written) > MAX_RULES:
        raise ValueError(f"more than {MAX_RULES} rules")
    defaults = _built_in(volts, hertz)
    tables = dict.fromkeys(defaults, RuleSettings()) | dict(written)
    rules = {}
    for name, table in tables.items():
        try:
            if not name.isprintable() or not 0 < len(name) <= 64:
                raise ValueError("a rule's name has 1 to 64 printable characters")
            rules[name] = _build(name, table, defaults.get(name, {}), known)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return RuleBook(tuple(rule for name, rule in rules.items() if tables[name].enabled), rules[LOST_SUPPLY].below)
