"""Draws a scenario from a seed. A fault's parameters are drawn from its model, so a new kind joins in by itself."""

from random import Random
from typing import Any, Literal, get_args, get_origin

from pipeline.contracts.stages import STAGE_NAMES
from simulator.faults.base import Fault, Trap
from simulator.faults.registry import KINDS
from simulator.scenarios.model import Scenario, parse_scenario

READINGS = 100

_KINDS = [KINDS[name] for name in sorted(KINDS)]  # the registry's own order is that of the imports
_DURATIONS_SEC = (0.05, 1, 4, 9, 20, 40, 100)  # on both sides of the session, stage and stale timeouts
_MOST_FIRINGS = 12  # so that a trap leaves room for progress


def draw_scenario(seed: int) -> Scenario:
    dice = Random(f"{seed}/draw")
    devices = dice.choice((2, 4, 7, 10, 14, 20))
    readings, span_sec = READINGS // devices, dice.choice((0.1, 5, 20, 60))
    fleet = {
        "devices": devices,
        "readings": readings,
        "every_sec": round(span_sec / readings, 3),
        "step_sec": dice.choice((300, 1500, 4000)) // readings,
    }
    plot = _Plot(dice, devices, span_sec, fleet["every_sec"])
    story = dice.choice((plot.mixed, plot.mixed, plot.local, plot.crashes, plot.outage, plot.zombie))
    workers = 2 if story == plot.zombie or dice.random() < 0.25 else 1
    written = {"seed": seed, "workers": workers, "heal_after_sec": 150, "fleet": fleet, "config": _config(dice)}
    return parse_scenario(f"seed-{seed}", written | {"faults": story()})


def _config(dice: Random) -> dict[str, Any]:
    ingest = dice.choices(
        ({}, {"max_in_progress": 3}, {"max_waiting_per_device": 4}, {"max_waiting": 30}), (9, 1, 1, 1)
    )
    return {
        "runner": {"batch_size": dice.choice((1, 3, 8, 1000, 1000, 1000, 1000, 1000))},
        "ingest": ingest[0],
        "observer": {"stale_timeout_sec": dice.choice((15, 15, 40, 80, 420)), "max_retry": dice.choice((0, 1, 3, 3))},
    }


class _Plot:
    """Faults that meet are the ones that find bugs, so many gather at one moment, one device and one service."""

    def __init__(self, dice: Random, devices: int, span_sec: float, every_sec: float) -> None:
        self._dice = dice
        self._devices = devices
        self._span_sec = span_sec
        self._every_sec = every_sec
        self._moment_sec = dice.uniform(0, span_sec * 0.8)
        self._favourites: dict[str, Any] = {}

    def mixed(self) -> list[dict[str, Any]]:
        return self._some(_KINDS, 2, 7)

    def local(self) -> list[dict[str, Any]]:
        """With nothing that holds up a whole service, isolation is judged on every reading."""
        return self._some([kind for kind in _KINDS if kind.local], 1, 5)

    def crashes(self) -> list[dict[str, Any]]:
        """Processes die and replies are lost all along, at any step, while something else goes wrong."""
        dice, faults = self._dice, self._some(_KINDS, 1, 3)
        for name in dice.choices(("crash", "lost-reply"), (3, 2), k=dice.randint(1, 3)):
            often = {"count": dice.randint(1, _MOST_FIRINGS), "probability": dice.choice((0.5, 0.1, 0.02))}
            aim = {key: value for key, value in self._fault(KINDS[name]).items() if key in ("server", "after")}
            service = dice.choice(({}, {"service": "observer"}, {"service": "ingest"}))
            faults.append({"kind": name, "at_sec": round(dice.random() / 100, 4)} | often | aim | service)
        return faults

    def outage(self) -> list[dict[str, Any]]:
        """Something is away for longer than the timers, with readings waiting behind the ones in flight."""
        away = self._fault(KINDS[self._dice.choice(("outage", "outage", "kill", "hang"))])
        long_sec = self._dice.choice((20, 50, 100))
        away |= {"at_sec": self._a_turn_sec(), "delay_sec" if away["kind"] == "hang" else "for_sec": long_sec}
        return [away, *self._some(_KINDS, 0, 2)]

    def zombie(self) -> list[dict[str, Any]]:
        """A worker sleeps while its run ends, its reading runs again or its fence goes. It wakes among open runs."""
        dice = self._dice
        service = dice.choice(("ingest", "observer", dice.choice(STAGE_NAMES), dice.choice(STAGE_NAMES)))
        aim = {"device": self._favourites.setdefault("device", dice.randrange(self._devices))}
        from_sec, asleep_sec = self._a_turn_sec(), dice.choice((9, 20, 45))
        after = dice.choice(("consume", "read", "read", "sql"))
        pause: dict[str, Any] = {"kind": "pause", "service": service, "after": after}
        pause |= {} if service == "ingest" else aim  # ingest names no device before its commit
        pause |= {"at_sec": from_sec, "delay_sec": asleep_sec, "probability": dice.choice((1, 1, 0.4))}
        meanwhile = [
            {"kind": name, "at_sec": round(from_sec + asleep_sec * dice.uniform(0.7, 1), 2), **extra}
            for name, extra, chance in (("reprocess", aim, 0.7), ("redis-flush", {}, 0.45), ("redrive", {}, 0.3))
            if dice.random() < chance
        ]
        if service == "ingest" and dice.random() < 0.5:
            # It has seen the empty slots of the start, and finds them empty again.
            pause |= {"at_sec": 0, "after": "read", "probability": 1}
            meanwhile.append({"kind": "redis-flush", "at_sec": asleep_sec - 0.05})
        lingering = self._fault(KINDS[dice.choice(("slow", "stuck", "fail", "delete-buffer"))])
        return [pause, *meanwhile, lingering, *self._some(_KINDS, 0, 1)]

    def _a_turn_sec(self) -> float:
        """Just after the devices have reported, when their readings are on the way."""
        return round(self._moment_sec - self._moment_sec % self._every_sec + self._dice.random() / 100, 4)

    def _some(self, kinds: list[type[Fault]], least: int, most: int) -> list[dict[str, Any]]:
        # A trap has many more ways to fire than an act or a device's fault has.
        weights = [2 if issubclass(kind, Trap) else 1 for kind in kinds]
        return [self._fault(kind) for kind in self._dice.choices(kinds, weights, k=self._dice.randint(least, most))]

    def _fault(self, kind: type[Fault]) -> dict[str, Any]:
        drawn = {name: self._value(name, field.annotation) for name, field in kind.model_fields.items()}
        if issubclass(kind, Trap) and drawn["count"] is None:
            drawn["count"] = _MOST_FIRINGS
        if drawn.get("event") and "service" in drawn:
            drawn["service"] = None  # an event has one producer
        return {"kind": kind.kind} | {name: value for name, value in drawn.items() if value is not None}

    def _value(self, name: str, annotation: Any) -> Any:
        """None leaves the parameter at its default."""
        dice = self._dice
        if name == "at_sec":
            near_sec = self._moment_sec + dice.choice((0, 0.05, 2, 10)) * dice.random()
            return round(dice.choice((0, near_sec, self._a_turn_sec(), dice.uniform(0, self._span_sec))), 3)
        if name.endswith("_sec"):
            return None if dice.random() < 0.4 else dice.choice(_DURATIONS_SEC)
        if name == "count":
            return dice.choice((None, 1, 2, 4, 5))
        if name == "probability":
            return dice.choice((None, None, 0.5, 0.1))
        choices = [None, *range(self._devices)] if name == "device" else _choices(annotation)
        if name == "device" and dice.random() < 0.3:
            return None
        favourite = self._favourites.setdefault(name, dice.choice(choices))
        return favourite if favourite in choices and dice.random() < 0.4 else dice.choice(choices)


def _choices(annotation: Any) -> list[Any]:
    if annotation is bool:
        return [True, False]
    if get_origin(annotation) is Literal:
        return sorted(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)] or [None]
