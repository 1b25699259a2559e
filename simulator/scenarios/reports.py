"""A result for people, and for CI."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import click

from simulator.checkers.verdict import Finding
from simulator.scenarios.result import Result
from simulator.scenarios.timeline import Entry

_COLOURS = {"fault": "magenta", "failure": "red", "retry": "yellow", "recovery": "green", "phase": "cyan"}
_MAX_ENTRIES = 200


def mark(passed: bool) -> str:
    return click.style("PASS", fg="green", bold=True) if passed else click.style("FAIL", fg="red", bold=True)


def story_lines(result: Result) -> Iterator[str]:
    """`click.echo` takes the colours out for a file or a pipe."""
    scenario, clock = result.scenario, "real" if result.live else "virtual"
    yield click.style(scenario.name, bold=True) + f" (seed {scenario.seed}, {clock} time)"
    if scenario.about:
        yield click.wrap_text(scenario.about, 110)
    yield ""
    yield from map(_entry_line, result.timeline[:_MAX_ENTRIES])
    if len(result.timeline) > _MAX_ENTRIES:
        yield f"  and {len(result.timeline) - _MAX_ENTRIES:,} entries more; --record keeps everything"
    yield ""
    yield from finding_lines(result.findings)
    yield ""
    yield ", ".join(f"{name} = {count:,}" for name, count in result.counts.items() if count)


def finding_lines(findings: Sequence[Finding]) -> Iterator[str]:
    for title, problems in findings:
        yield f"  {mark(not problems)}  {title}"
        yield from (f"          {problem}" for problem in problems)


def _entry_line(entry: Entry) -> str:
    whose = f"stream {entry.stream_id}" if entry.stream_id is not None else entry.device_id or ""
    until = f", until {entry.last_sec:.0f} s" if entry.last_sec >= entry.at_sec + 1 else ""
    times = f" ({entry.times:,} times{until})" if entry.times > 1 else ""
    kind = click.style(f"{entry.kind:<8}", fg=_COLOURS.get(entry.kind))
    return f"{entry.at_sec:9.3f} s  {kind}  {whose:<16}  {entry.text}{times}"


def junit_xml(results: Sequence[Result]) -> bytes:
    """A suite for each scenario, and a case for each check."""
    suites = Element("testsuites", name="cinga scenarios")
    for result in results:
        name, failures = result.scenario.name, sum(bool(finding.problems) for finding in result.findings)
        suite = SubElement(suites, "testsuite", name=name, tests=str(len(result.findings)), failures=str(failures))
        for title, problems in result.findings:
            case = SubElement(suite, "testcase", classname=name, name=title)
            if problems:
                SubElement(case, "failure", message=problems[0]).text = "\n".join(problems)
        SubElement(suite, "system-out").text = click.unstyle("\n".join(map(_entry_line, result.timeline)))
    indent(suites)
    document: bytes = tostring(suites, encoding="utf-8", xml_declaration=True)
    return document
