"""What a header probably means. A guess goes only into a starter map, for a person to check."""

import re
import unicodedata
from collections.abc import Sequence

import tomli_w

from pipeline.catalogue import VARIABLES

_ONE_TIME_COLUMN = ("device_time", "timestamp", "datetime", "date_time", "date/time", "time", "date")
_PHASES = {
    "R": "r a an 1 l1 l1n 1n", "S": "s b bn 2 l2 l2n 2n", "T": "t c cn 3 l3 l3n 3n",
    "RS": "ab 12 l12 l1l2", "ST": "bc 23 l23 l2l3", "TR": "ca 31 l31 l3l1", "TOT": "total sum tot",
}  # fmt: skip
_QUANTITIES = {
    "VRMS": "vrms urms v u voltage vrmsphn", "IRMS": "irms i a current", "P": "p powerp activepower",
    "Q": "q reactivepower", "S": "s powers apparentpower", "PF": "pf powerfactor powerfactorpf",
}  # fmt: skip
_SCALES = {"(?i:k(v|a|w|wh|va|var))": 1000, "M(?i:w|wh|va|var)": 1_000_000, "m(V|A|W|Wh|VA|var)": 0.001}
_GUESSES = {
    **{
        quantity + phase: f"{prefix}_{suffix}"
        for prefix, quantities in _QUANTITIES.items()
        for suffix, phases in _PHASES.items()
        for quantity in quantities.split()
        for phase in phases.split()
        if f"{prefix}_{suffix}" in VARIABLES and not (len(quantity) == 1 and phase in ("s", "t", "an"))
    },
    **dict.fromkeys(("freq", "frequency"), "FQ"),
    **dict.fromkeys(("wh", "kwh", "energy"), "AE_TOT"),
    **{name.replace("_", "").lower(): name for name in VARIABLES},
}


def header_key(header: str) -> str:
    """The same for every letter case and spacing."""
    return "_".join(unicodedata.normalize("NFC", header).casefold().split())


def time_headers(cells: Sequence[str]) -> list[str]:
    """The headers that plainly hold a reading's time."""
    by_key = {header_key(cell): cell for cell in cells}
    if {"date", "time"} <= by_key.keys() and "device_time" not in by_key:
        return [by_key["date"], by_key["time"]]
    return [by_key[key] for key in _ONE_TIME_COLUMN if key in by_key][:1]


def guess_variable(header: str) -> str | None:
    without_unit = re.sub(r"[(\[] ?[km]?(v|a|w|wh|va|var|hz) ?[)\]]$", "", header.casefold())
    return _GUESSES.get(re.sub(r"[^a-z0-9]", "", without_unit).removesuffix("avg"))


def starter_map(cells: Sequence[str], below: Sequence[str], device_id: str) -> str:
    """A map that is valid TOML as it stands. A unit may be in a header, below it, or after the first value."""
    times = time_headers(cells) or [cell for cell in cells if re.search("time|date|zeit|datum", cell, re.I)][:1]
    has_device_column = "device_id" in map(header_key, cells)
    guessed: dict[str, str] = {}
    others = []
    for cell, position in {cell: position for position, cell in enumerate(cells)}.items():
        name = guess_variable(cell)
        if name and name not in guessed:
            unit_follows = [header_key(header) for header in cells[position + 1 : position + 2]] in (["unit"], [""])
            scale = scale_of(" ".join([cell, *below[position : position + 1 + unit_follows]]))
            guessed[name] = f"{{ column = {_quoted(cell)}, scale = {scale} }}" if scale != 1 else _quoted(cell)
        elif cell and cell not in times and header_key(cell) != "device_id":
            others.append(f"# NAME = {_quoted(cell)}")
    return "\n".join([
        'device_column = "device_id"' if has_device_column else f"device_id = {_quoted(device_id)}",
        f"time = [{', '.join(map(_quoted, times))}]",
        '# timezone = "Europe/Berlin"',
        '# time_format = "%d.%m.%Y %H:%M:%S"',
        '# missing = ["9999"]',
        "",
        "# Check each guess. Units are V, A, W, var, VA and Wh: for kW, write",
        '# P_TOT = { column = "...", scale = 1000 }',
        "[columns]",
        *(f"{name} = {column}" for name, column in guessed.items()),
        *others,
    ]) + "\n"  # fmt: skip


def scale_of(text: str) -> float:
    """From a unit that the text names to the one without a prefix."""
    return next((scale for units, scale in _SCALES.items() if re.search(rf"\b({units})\b", text)), 1)


def _quoted(text: str) -> str:
    printable = text.encode(errors="replace").decode()
    return tomli_w.dumps({"_": printable}).removeprefix("_ = ").rstrip("\n")
