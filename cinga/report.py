"""Scenario runs as one HTML file for a bug report. It has no script and loads nothing."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version
from importlib.resources import files
from typing import get_args
from xml.etree.ElementTree import Element, tostring

from simulator.scenarios.result import Result
from simulator.scenarios.timeline import Entry, Kind

_STYLES = ("theme", "base", "report")
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_TONES = {"fault": "injected", "failure": "bad", "retry": "warn", "recovery": "good", "progress": "busy"}
_MAX_ENTRIES = 5_000
_TICKS = 4


def html_report(results: Sequence[Result]) -> bytes:
    styles = (files("cinga.console").joinpath(f"static/css/{name}.css").read_text("utf-8") for name in _STYLES)
    title = results[0].scenario.name if len(results) == 1 else f"{len(results)} scenarios"
    head = _h(
        "head",
        _h("meta", charset="utf-8"),
        _h("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _h("meta", **{"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        _h("title", f"{title} · Cinga"),
        _h("style", "\n".join(styles)),
    )
    failed_first = sorted(results, key=lambda result: result.passed)
    body = _h("body", *(_h("article", *_sections(result)) for result in failed_first))
    return b"<!doctype html>\n" + tostring(_h("html", head, body, lang="en"), "unicode", method="html").encode()


def _h(selector: str, /, *children: Element | str, **attributes: str) -> Element:
    """`_h("span.pill.good", "text")`. The serialiser escapes the text."""
    tag, *classes = selector.split(".")
    element = Element(tag, {**attributes, "class": " ".join(classes)} if classes else attributes)
    element.text = "".join(child for child in children if isinstance(child, str))
    element.extend([child for child in children if isinstance(child, Element)])
    return element


def _sections(result: Result) -> Iterator[Element]:
    scenario, shown = result.scenario, result.timeline[:_MAX_ENTRIES]
    clock = "real" if result.live else "virtual"
    facts = f"seed {scenario.seed}, {result.duration_sec:,.1f} s of {clock} time, Cinga {version('cinga')}"
    yield _h("header", _h("h1", scenario.name), _verdict(result.passed), _h("span.muted", facts))
    yield _h("p", scenario.about)
    checks = [
        _h("li", _verdict(not problems), _h("span", title), *(_h("p.code", problem) for problem in problems))
        for title, problems in result.findings
    ]
    counts = ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in result.counts.items() if count)
    yield _card("Checks", _h("ul.checks", *checks), _h("p.muted", f"Counted: {counts or 'nothing'}"))
    left_out = len(result.timeline) - len(shown)
    more = [_h("p.muted", f"and {left_out:,} entries more, which the recording has")] if left_out else []
    yield _card("Timeline", _lanes(shown, result.duration_sec), _h("table", *map(_row, shown)), *more)
    again = "To repeat this run exactly, save this as a file and pass it to cinga scenario run."
    note = "As it ran, with its timers shortened. A run on real processes does not repeat exactly."
    yield _card("Scenario", _h("p.muted", note if result.live else again), _h("pre.code", scenario.to_toml()))


def _card(title: str, *body: Element) -> Element:
    return _h("section.card", _h("h2", title), *body)


def _verdict(passed: bool) -> Element:
    return _h("span.pill.good", "PASS") if passed else _h("span.pill.bad", "FAIL")


def _lanes(entries: Sequence[Entry], duration_sec: float) -> Element:
    """A row for each kind of entry, with a mark at each one's time."""
    end_sec = max([duration_sec, *(entry.at_sec for entry in entries)]) or 1
    cells = []
    for kind in get_args(Kind):
        marks = [
            _h("i", style=f"left: {100 * entry.at_sec / end_sec:.2f}%", title=f"{entry.at_sec:.3f} s: {entry.text}")
            for entry in entries
            if entry.kind == kind
        ]
        if marks:
            cells += [_h("span.muted", kind), _h(f"div.lane.{_TONES.get(kind, 'quiet')}", *marks)]
    ticks = (_h("span", f"{end_sec * tick / _TICKS:,.1f} s") for tick in range(_TICKS + 1))
    return _h("div.lanes", *cells, _h("div.ticks.muted", *ticks))


def _row(entry: Entry) -> Element:
    times = f" ({entry.times:,} times)" if entry.times > 1 else ""
    return _h(
        "tr",
        _h("td.figure", f"{entry.at_sec:,.3f} s"),
        _h("td", _h(f"span.pill.{_TONES.get(entry.kind, 'quiet')}", entry.kind)),
        _h("td.code.muted", entry.device_id or ""),
        _h("td.muted", "" if entry.stream_id is None else f"stream {entry.stream_id}"),
        _h("td", _h("span.wrap", entry.text + times)),
    )
