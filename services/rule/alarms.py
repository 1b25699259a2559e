"""What one reading does to a device's alarms."""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypedDict

from pipeline.config.rules import LOST_PHASE, LOST_SUPPLY, Rule, RuleBook

_PHASE_VOLTAGES = ("VRMS_R", "VRMS_S", "VRMS_T")
_LINE_VOLTAGES = ("VRMS_RS", "VRMS_ST", "VRMS_TR")
_ROOT_3 = math.sqrt(3)
_OPEN_PHASE_SHARE = 0.6  # between lines, a dead phase shows as two voltages at 50 to 58 % of the third

Levels = Mapping[str, float]  # what a rule compares with its limits, by variable


class Event(NamedTuple):
    rule: str
    event_type: str
    variable: str | None
    value: float | None


class State(TypedDict, total=False):
    """A rule at rest has none."""

    active: str  # the variable that triggered it
    breached_us: int  # since when its condition has held
    quiet_until_us: int  # the end of its cooldown


def judge(book: RuleBook, states: dict[str, State], values: Mapping[str, float], time_us: int) -> list[Event]:
    """Bring `states` up to date, in place, and return the alarms' changes."""
    voltages = _supply_voltages(values, book.dead_volts)
    ordered = sorted(voltages.values()) or [0]
    lowest, highest = ordered[0], ordered[-1]
    dead = bool(voltages) and highest < book.dead_volts
    even = lowest > highest * _OPEN_PHASE_SHARE
    events = []
    for rule in book.rules:
        name = rule.name
        if name not in states and rule.bit is None:
            # The common case, quickly: at rest and within its limits.
            if not (variables := rule.variables):
                if even and rule.below <= lowest and highest <= rule.above:
                    continue
            elif len(variables) == 1 and rule.below <= values.get(variables[0], rule.above) <= rule.above:
                continue
        state = states.pop(name, None) or State()
        if dead and rule.needs_supply:
            state.pop("breached_us", None)
        elif change := _advance(rule, state, _levels(rule, values, voltages, book.dead_volts), time_us):
            event_type, variable = change
            events.append(Event(name, event_type, variable, float(values[variable])))
        if state:
            states[name] = state
    if states:
        switched_off = sorted(states.keys() - {rule.name for rule in book.rules})
        events += [Event(name, "reset", None, None) for name in switched_off if "active" in states.pop(name)]
    return events


def _supply_voltages(values: Mapping[str, float], dead_volts: float) -> Levels:
    """Phase to neutral. A meter without a neutral leaves those out or sends zeros, so line to line stands in."""
    phases = {name: values[name] for name in _PHASE_VOLTAGES if name in values}
    if phases and max(phases.values()) >= dead_volts:
        return phases
    return {name: values[name] / _ROOT_3 for name in _LINE_VOLTAGES if name in values} or phases


def _levels(rule: Rule, values: Mapping[str, float], voltages: Levels, dead_volts: float) -> Levels:
    if rule.variables:
        levels = {name: values[name] for name in rule.variables if name in values}
        return levels if rule.bit is None else {name: int(level) >> rule.bit & 1 for name, level in levels.items()}
    highest = max(voltages.values(), default=0)
    if rule.name == LOST_SUPPLY:
        return dict.fromkeys(voltages, highest)
    if rule.name == LOST_PHASE:
        open_volts = highest * _OPEN_PHASE_SHARE
        return {name: 0 if name in _LINE_VOLTAGES and volts < open_volts else volts for name, volts in voltages.items()}
    return {name: volts for name, volts in voltages.items() if volts >= dead_volts}


def _advance(rule: Rule, state: State, levels: Levels, time_us: int) -> tuple[str, str] | None:
    """The event's type and variable, if there is one. A value that is absent changes nothing."""
    if not levels:
        return None
    if state.get("quiet_until_us", math.inf) <= time_us:
        del state["quiet_until_us"]
    if "active" in state:
        # One live phase proves a supply; any other alarm needs word from the variable that raised it.
        variable = next(iter(levels)) if rule.name == LOST_SUPPLY and state["active"] not in levels else state["active"]
        low, high = round(rule.below + rule.hysteresis, 6), round(rule.above - rule.hysteresis, 6)
        watched = not rule.variables or variable in rule.variables
        if (watched and variable not in levels) or not all(low <= level <= high for level in levels.values()):
            return None
        del state["active"]
        return "reset", variable if watched else next(iter(levels))

    excess = {name: max(level - rule.above, rule.below - level) for name, level in levels.items()}
    worst = max(excess, key=excess.__getitem__)
    if excess[worst] <= 0:
        state.pop("breached_us", None)
        return None
    if time_us - state.setdefault("breached_us", time_us) < rule.hold_us or "quiet_until_us" in state:
        return None
    del state["breached_us"]
    state["active"] = worst
    if rule.cooldown_us:
        state["quiet_until_us"] = time_us + rule.cooldown_us
    return "triggered", worst
