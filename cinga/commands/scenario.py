"""`cinga scenario`"""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import orjson

from cinga.data_folder import locked
from cinga.deployment import Deployment
from cinga.options import FILE, check_record, outside_faults_option, record_option, server_options, writing
from cinga.report import html_report
from pipeline.errors import InputError
from simulator.scenarios.folder import RECORDING, check_folder, prepare_folder
from simulator.scenarios.model import Scenario, load_scenario, shipped_names
from simulator.scenarios.reports import finding_lines, junit_xml, mark, story_lines
from simulator.scenarios.result import Result, result_of

_DEFAULT_FOLDER = Path("cinga-data", "scenarios")


@click.group("scenario")
def command() -> None:
    """Run the pipeline under faults, and judge its guarantees."""


@command.command("list")
def list_scenarios() -> None:
    """Show the shipped scenarios, and what each teaches."""
    formatter = click.HelpFormatter(max_width=120)
    formatter.write_dl([(name, load_scenario(name).about) for name in shipped_names()], col_max=40)
    click.echo(formatter.getvalue(), nl=False)


@command.command("run")
@click.argument("names", metavar="NAME_OR_FILE...", nargs=-1)
@click.option("--all", "run_all", is_flag=True, help="Run every shipped scenario.")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="In place of the scenario's own seed.")
@record_option
@click.option("--junit", type=FILE, metavar="FILE", help="Write the verdicts to this file, as JUnit XML.")
@click.option("--report", type=FILE, metavar="FILE", help="Write the timeline and the verdicts to this file, as HTML.")
@click.option(
    "--data-dir",
    type=Path,
    envvar="CINGA_DATA_DIR",
    metavar="DIR",
    help="Keep the run's data here; several scenarios get a subfolder each [./cinga-data/scenarios/NAME].",
)
@click.option("--live", is_flag=True, help="On real processes, with shortened timers. The options below need it.")
@server_options
@outside_faults_option
def run_scenarios(
    names: tuple[str, ...],
    run_all: bool,
    seed: int | None,
    record: Path | None,
    junit: Path | None,
    report: Path | None,
    data_dir: Path | None,
    live: bool,
    allow_outside_faults: bool,
    config: Path | None,
    **servers: Any,
) -> None:
    """Run scenarios in virtual time, or on real processes. One alone tells its whole story; several get a line each."""
    scenarios = [load_scenario(name) for name in dict.fromkeys([*(shipped_names() if run_all else ()), *names])]
    if not scenarios:
        raise InputError("name a scenario or a file, or pass --all; `cinga scenario list` shows the names")
    alone = len(scenarios) == 1
    if record and not alone:
        raise InputError("--record takes one scenario; each run also leaves its recording in its data folder")
    _check_live_options(servers, live, allow_outside_faults)
    results = []
    for scenario in scenarios:
        folder = data_dir if data_dir and alone else (data_dir or _DEFAULT_FOLDER) / scenario.name
        check_folder(folder)
        seeded = scenario if seed is None else replace(scenario, seed=seed)
        deployment = Deployment(folder.absolute(), config, **servers)
        check_record(record, deployment, *map(Path, names))
        results.append(_run_live(seeded, deployment) if live else _run_virtually(seeded, folder))
        _show(results[-1], folder, alone)
        if record and record.resolve() != (folder / RECORDING).resolve():
            with writing(record), (folder / RECORDING).open("rb") as kept, record.open("wb") as copy:
                shutil.copyfileobj(kept, copy)
    if junit:
        with writing(junit):
            junit.write_bytes(junit_xml(results))
    if report:
        with writing(report):
            report.write_bytes(html_report(results))
    passed = sum(result.passed for result in results)
    if not alone:
        click.echo(f"{passed} of {len(results)} scenarios passed.")
    if passed < len(results):
        raise SystemExit(1)


def _check_live_options(servers: dict[str, Any], live: bool, allowed: bool) -> None:
    source_of = click.get_current_context().get_parameter_source
    for name in ("config", *servers):
        if not live and source_of(name) is click.core.ParameterSource.COMMANDLINE:
            raise InputError(f"--{name} needs --live")
        if live and servers.get(name) and not allowed:
            named = f"--{name} or CINGA_{name.upper()}"
            raise InputError(f"{named} names an outside server, and a live scenario there needs --allow-outside-faults")


def _run_live(scenario: Scenario, deployment: Deployment) -> Result:
    from cinga.live_scenario.play import played_live
    from cinga.live_scenario.timing import shortened

    with played_live(shortened(scenario), deployment) as evidence:
        return result_of(evidence)


def _run_virtually(scenario: Scenario, folder: Path) -> Result:
    from simulator.world.play import played

    deployment = Deployment(folder)
    with locked(deployment.data_dir):
        prepare_folder(folder, scenario)
        with played(scenario, deployment.sqlite_path) as evidence, (folder / RECORDING).open("wb") as file:
            file.writelines(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE) for line in evidence.lines)
            return result_of(evidence)


def _show(result: Result, folder: Path, alone: bool) -> None:
    if alone:
        click.echo("\n".join(story_lines(result)))
    click.echo(f"{mark(result.passed)}  {result.scenario.name:<28} {result.duration_sec:7.1f} s  data in {folder}")
    if not alone and not result.passed:
        click.echo("\n".join(finding_lines([finding for finding in result.findings if finding.problems])))
