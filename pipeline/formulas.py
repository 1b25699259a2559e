"""Synthesis formulas, built-in and the user's alike: checked, ordered and compiled to one Python function.

A formula's text is never run. It is parsed, and new source is written from the few kinds of node that arithmetic
needs, with generated names and floating-point constants, so that a formula can reach nothing and cannot grow a number.
"""

import ast
import math
import re
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from pipeline.catalogue import VARIABLES
from pipeline.contracts.buffer import RETIRED_NAMES

MAX_FORMULAS = 200
MAX_LENGTH = 1_000
MAX_DEPTH = 60


def _phase_formulas(kind: str) -> dict[str, str]:
    deviations = ", ".join(f"abs({kind}_{phase} - {kind}_A)" for phase in "RST")
    return {f"{kind}_A": f"({kind}_R + {kind}_S + {kind}_T) / 3", f"{kind}_IMB": f"100 * max({deviations}) / {kind}_A"}


BUILT_IN = {
    **_phase_formulas("VRMS"),
    **_phase_formulas("IRMS"),
    # 1 - r², from differences: the usual 3 - 6b loses half its digits on a balanced line.
    "_U2": "min(1, 2 * ((VRMS_RS**2 - VRMS_ST**2)**2 + (VRMS_ST**2 - VRMS_TR**2)**2 + (VRMS_TR**2 - VRMS_RS**2)**2)"
    " / (VRMS_RS**2 + VRMS_ST**2 + VRMS_TR**2)**2)",
    "VRMS_U2": "100 * sqrt(_U2) / (1 + sqrt(1 - _U2))",
    **{f"{kind}_TOT": f"{kind}_R + {kind}_S + {kind}_T" for kind in "PQS"},
    "PF_TOT": "P_TOT / S_TOT",
}

_ONE_ARGUMENT = {
    "abs": abs,
    **{
        name: getattr(math, name)
        for name in ("sqrt", "exp", "log", "log10", "sin", "cos", "tan", "asin", "acos", "atan")
    },
}
_SEVERAL_ARGUMENTS = {"min": min, "max": max, "hypot": math.hypot}
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%", ast.UAdd: "+", ast.USub: "-"}
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
_RESERVED = ("pi", "device_id", "device_time", "stream_id", "trace_id", *RETIRED_NAMES)


class Expression(NamedTuple):
    source: str  # Python, in which the variable X is `v_X`
    inputs: frozenset[str]


class Formulas(NamedTuple):
    """`evaluate` gives the values of each table in `tables`."""

    evaluate: Callable[[Mapping[str, float]], tuple[dict[str, float], ...]]
    tables: tuple[str, ...]
    names: frozenset[str]


def _translate(node: ast.expr, inputs: set[str], depth: int) -> str:
    if depth > MAX_DEPTH:
        raise ValueError(f"is nested deeper than {MAX_DEPTH}")

    def inner(child: ast.expr) -> str:
        return _translate(child, inputs, depth + 1)

    match node:
        case ast.Constant(int() | float() as number) if not isinstance(number, bool) and number < 1e308:
            return repr(float(number))
        case ast.Name("pi"):
            return repr(math.pi)
        case ast.Name(name) if _NAME.fullmatch(name):
            inputs.add(name)
            return f"v_{name}"
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return f"({_OPERATORS[type(sign)]}{inner(operand)})"
        case ast.BinOp(left, ast.Pow(), right):
            return f"pow({inner(left)}, {inner(right)})"
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return f"({inner(left)} {_OPERATORS[type(operator)]} {inner(right)})"
        case ast.BinOp(op=ast.BitXor()):
            raise ValueError("uses ^; a power is written **")
        case ast.Call(ast.Name(name), arguments, []) if name in _ONE_ARGUMENT or name in _SEVERAL_ARGUMENTS:
            if not arguments or (len(arguments) == 1) != (name in _ONE_ARGUMENT):
                raise ValueError(f"{name} takes {'one value' if name in _ONE_ARGUMENT else 'two values or more'}")
            return f"{name}({', '.join(map(inner, arguments))})"
        case ast.Call(ast.Name(name), _, []):
            raise ValueError(f"unknown function {name}; there are {', '.join(_ONE_ARGUMENT | _SEVERAL_ARGUMENTS)}")
    raise ValueError(f"only arithmetic is allowed, not the {type(node).__name__} at column {node.col_offset + 1}")


def _parse(name: str, text: str) -> Expression:
    inputs: set[str] = set()
    try:
        if not _NAME.fullmatch(name) or name in _RESERVED:
            raise ValueError("cannot be the name of a formula")
        if len(text) > MAX_LENGTH:
            raise ValueError(f"is longer than {MAX_LENGTH} characters")
        if "#" in text:
            raise ValueError("a comment goes outside the quotes")
        source = _translate(ast.parse(" ".join(text.split()), mode="eval").body, inputs, 0)
    except SyntaxError as error:
        raise ValueError(f"{name}: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise ValueError(f"{name}: is nested deeper than {MAX_DEPTH}") from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return Expression(source, frozenset(inputs))


def unknown_name(name: str, known: Collection[str]) -> str:
    hint = (
        f"it is spelled {name.upper()}" if name.upper() in known else "if the device sends it, list it in `variables`"
    )
    return f"unknown name {name}; {hint}"


def _in_order(expressions: Mapping[str, Expression], measured: Collection[str]) -> list[str]:
    known = {*expressions, *measured}
    for name, expression in expressions.items():
        if unknown := expression.inputs - known:
            raise ValueError(f"{name}: {unknown_name(min(unknown), known)}")
    needs = {name: sorted(expression.inputs & expressions.keys()) for name, expression in expressions.items()}
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise ValueError(f"a cycle: {' needs '.join(reversed(error.args[1]))}") from None


def _kind(input_kinds: Collection[str]) -> str:
    """Voltage or current if that is all that a formula is made of, energy if any of it is, and otherwise power."""
    kinds = {"voltage", "current", "power", "energy"}.intersection(input_kinds)
    return "energy" if "energy" in kinds else kinds.pop() if len(kinds) == 1 else "power"


def _statements(name: str, expression: Expression, keeps_measured: bool, target: str) -> str:
    needed = [f"v_{name} is None"] if keeps_measured else []
    needed += [f"v_{variable} is not None" for variable in sorted(expression.inputs)]
    return f"""
    if {" and ".join(needed) or True}:
        try:
            value = float({expression.source})
            if isfinite(value):
                v_{name} = value
                {"" if name.startswith("_") else f"{target}[{name!r}] = round(value, 6) + 0.0"}
        except (ArithmeticError, ValueError):
            pass"""


@lru_cache(maxsize=256)
def compile_formulas(own: tuple[tuple[str, str], ...], variables: tuple[str, ...]) -> Formulas:
    """The built-in formulas and `own`, which may also use the uncatalogued `variables`. Raises ValueError."""
    if len(own) > MAX_FORMULAS:
        raise ValueError(f"more than {MAX_FORMULAS} formulas")
    expressions = {name: _parse(name, text) for name, text in (BUILT_IN | dict(own)).items() if text}
    measured = {*VARIABLES, *variables}
    kinds = {name: variable.table.removeprefix("measurements_") for name, variable in VARIABLES.items()}
    targets = ("voltage", "current", "power", "energy")

    used = sorted(set(expressions).union(*(expression.inputs for expression in expressions.values())))
    source = "def evaluate(measurements):\n    get = measurements.get"
    source += "".join(f"\n    {target} = {{}}" for target in targets)
    source += "".join(
        f"\n    v_{name} = {None if name[0] == '_' and name not in measured else f'get({name!r})'}" for name in used
    )
    for name in _in_order(expressions, measured):
        inputs = [name] if name in VARIABLES else expressions[name].inputs
        kinds[name] = _kind([kinds.get(variable, "") for variable in inputs])
        source += _statements(name, expressions[name], name in measured, kinds[name])
    source += f"\n    return {', '.join(targets)}"

    scope: dict[str, Any] = _ONE_ARGUMENT | _SEVERAL_ARGUMENTS | {"pow": math.pow, "isfinite": math.isfinite}
    exec(source, scope)
    names = frozenset(name for name in expressions if not name.startswith("_"))
    return Formulas(scope["evaluate"], tuple(f"synthesis_{target}" for target in targets), names)
