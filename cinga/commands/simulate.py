"""`cinga simulate`"""

import os
import re
import sys
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import click

from cinga.options import writing
from pipeline.errors import InputError
from simulator.checkers.paths import PATHS
from simulator.faults.registry import KINDS
from simulator.scenarios.reports import finding_lines, mark
from simulator.search.campaign import Coverage, trials
from simulator.search.draw import draw_scenario
from simulator.search.shrink import shrink
from simulator.search.trial import Trial

_MAX_SHRUNK = 3  # one bug often fails many seeds


@click.command("simulate")
@click.option("--seeds", default="1..200", metavar="FIRST..LAST", help="Both ends included, or one seed [1..200].")
@click.option("--jobs", type=click.IntRange(1, 256), metavar="N", help="Processes to use [one for each core].")
@click.option(
    "--data-dir",
    type=Path,
    default="cinga-data",
    envvar="CINGA_DATA_DIR",
    metavar="DIR",
    help="Scenario files of failed seeds go to its subfolder `failures` [./cinga-data].",
)
def command(seeds: str, jobs: int | None, data_dir: Path) -> None:
    """Run one random fault schedule for each seed, in virtual time, and judge the guarantees."""
    chosen, started = _parse_seeds(seeds), time.monotonic()
    faults, paths, failed = Coverage(), Coverage(), []
    running = trials(chosen, jobs or os.cpu_count() or 1)
    with click.progressbar(running, len(chosen), file=sys.stderr, hidden=not sys.stderr.isatty(), show_pos=True) as bar:
        for trial in bar:
            faults.add(trial.fired)
            paths.add(trial.reached)
            if trial.broken:
                failed.append(trial)
    elapsed_sec = time.monotonic() - started
    _show_coverage("Fault", "fired", KINDS, faults)
    _show_coverage("Path", "reached", PATHS, paths)
    for number, trial in enumerate(failed):
        _show_failure(trial, data_dir / "failures" if number < _MAX_SHRUNK else None)
    click.echo(
        f"{mark(not failed)}  {len(chosen) - len(failed):,} of {len(chosen):,} seeds passed, "
        f"in {elapsed_sec:.1f} s ({60 * len(chosen) / elapsed_sec:,.0f} a minute)."
    )
    if failed:
        raise SystemExit(1)


def _parse_seeds(written: str) -> range:
    match = re.fullmatch(r"([0-9]{1,18})(?:\.\.([0-9]{1,18}))?", written.strip())
    if not (seeds := match and range(int(match[1]), int(match[2] or match[1]) + 1)):
        raise InputError(f"--seeds {written}: must be one seed, or FIRST..LAST with the smaller first, such as 1..200")
    return seeds


def _show_coverage(heading: str, verb: str, names: Iterable[str], coverage: Coverage) -> None:
    click.secho(f"{heading:<20} {verb:>10} {'in seeds':>9}", bold=True)
    for name in names:
        click.echo(f"{name:<20} {coverage.times[name]:>10,} {coverage.seeds[name]:>9,}")
    click.echo()


def _show_failure(trial: Trial, folder: Path | None) -> None:
    click.echo("\n".join([f"Seed {trial.seed}", *finding_lines(trial.broken)]))
    click.echo(f"  Replay it:  cinga simulate --seeds {trial.seed}")
    if folder:
        title, path = trial.broken[0].title, folder / f"seed-{trial.seed}.toml"
        smallest = replace(shrink(draw_scenario(trial.seed), title), about=f"Shrunk from seed {trial.seed}: {title}")
        with writing(path):
            folder.mkdir(parents=True, exist_ok=True)
            path.write_text(smallest.to_toml(), encoding="utf-8")
        click.echo(f"  Shrunk:     cinga scenario run {path}")
    click.echo()
