"""Runs every checker over the evidence."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from simulator.checkers import clean_end, isolation, nothing_lost, once, order, outages, ownership, same_answer
from simulator.checkers.evidence import Evidence, told_briefly
from simulator.checkers.paths import PATHS

Checker = Callable[[Evidence], Iterable[str]]

MAX_PROBLEMS = 5  # of each check


class Finding(NamedTuple):
    title: str
    problems: tuple[str, ...]  # none if it holds


def _converged(evidence: Evidence) -> Iterator[str]:
    yield from dict.fromkeys(evidence.errors)
    if not evidence.course.converged:
        yield "the work did not drain after the faults were healed"


def _fired(evidence: Evidence) -> Iterator[str]:
    fired = {firing.fault for firing in evidence.firings}
    for position, fault in enumerate(evidence.scenario.faults):
        if position not in fired:
            yield f"faults.{position} never fired: {fault}"


def _expected(evidence: Evidence) -> Iterator[str]:
    for name, bounds in evidence.scenario.expect.items():
        if (count := PATHS[name].count(evidence)) not in bounds:
            yield f"expect.{name}: {count}, and should be {bounds}"


# What holds for any run
GUARANTEES: dict[str, Checker] = {
    "Nothing acknowledged is lost": nothing_lost.check,
    "Once in effect": once.check,
    "Ownership": ownership.check,
    "Order": order.check,
    "Isolation": isolation.check,
    "An outage is not a failure": outages.check,
    "Same answer": same_answer.check,
    "Clean end": clean_end.check,
    "The contracts are kept": lambda evidence: evidence.breaches["contract"],
    "The run converges": _converged,
}
CHECKS = GUARANTEES | {"Every fault fired": _fired, "The expectations are met": _expected}


def judge(evidence: Evidence, checks: dict[str, Checker] = CHECKS) -> list[Finding]:
    return [Finding(title, _problems(check, evidence)) for title, check in checks.items()]


def _problems(check: Checker, evidence: Evidence) -> tuple[str, ...]:
    try:
        return tuple(islice(check(evidence), MAX_PROBLEMS))
    except Exception as error:  # such as stored windows that cannot be read: that is a failure, and needs its seed
        return (f"the evidence cannot be judged: {told_briefly(error)}",)
