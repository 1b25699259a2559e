"""`cinga scenario`"""

import shutil
from dataclasses import replace
from pathlib import Path

import click
import orjson

from cinga.deployment import Deployment
from cinga.options import FILE, record_option, writing
from pipeline.errors import InputError
from simulator.scenarios.folder import RECORDING, prepare_folder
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
@click.option(
    "--data-dir",
    type=Path,
    envvar="CINGA_DATA_DIR",
    metavar="DIR",
    help="Keep the run's data here; several scenarios get a subfolder each [./cinga-data/scenarios/NAME].",
)
def run_scenarios(
    names: tuple[str, ...],
    run_all: bool,
    seed: int | None,
    record: Path | None,
    junit: Path | None,
    data_dir: Path | None,
) -> None:
    """Run scenarios in virtual time. One alone tells its whole story; several get a line each."""
    scenarios = [load_scenario(name) for name in dict.fromkeys([*(shipped_names() if run_all else ()), *names])]
    if not scenarios:
        raise InputError("name a scenario or a file, or pass --all; `cinga scenario list` shows the names")
    alone = len(scenarios) == 1
    if record and not alone:
        raise InputError("--record takes one scenario; each run also leaves its recording in its data folder")
    results = []
    for scenario in scenarios:
        folder = data_dir if data_dir and alone else (data_dir or _DEFAULT_FOLDER) / scenario.name
        results.append(_run_virtually(scenario if seed is None else replace(scenario, seed=seed), folder))
        _show(results[-1], folder, alone)
        if record:
            with writing(record), (folder / RECORDING).open("rb") as kept, record.open("wb") as copy:
                shutil.copyfileobj(kept, copy)
    if junit:
        with writing(junit):
            junit.write_bytes(junit_xml(results))
    passed = sum(result.passed for result in results)
    if not alone:
        click.echo(f"{passed} of {len(results)} scenarios passed.")
    if passed < len(results):
        raise SystemExit(1)


def _run_virtually(scenario: Scenario, folder: Path) -> Result:
    from simulator.world.play import played

    deployment = Deployment(folder)
    with deployment.locked():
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
