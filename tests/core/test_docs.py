import re
from pathlib import Path

import click
import pytest

from cinga.cli import COMMANDS, cli
from pipeline.config.file import Config
from services.registry import load_stand_in
from tests.core.bench import Bench, packet

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs" / "reference.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_source_path_leads_somewhere(page):
    text = page.read_text()
    links = [page.parent / link for link in re.findall(r"\]\((?!http)([^)#]+)", text)]
    paths = re.findall(r"`((?:pipeline|services|observer|simulator|cinga|examples|benchmarks)/[a-z_/.]*)`", text)
    assert [path for path in (*links, *(ROOT / path for path in paths)) if not path.exists()] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_has_every_command(name):
    assert f"`cinga {name}" in REFERENCE
    assert cli.get_command(click.Context(cli), name).help


@pytest.mark.parametrize("section", ["observer", "ingest", "runner", "retention"])
def test_the_reference_has_every_setting_with_its_default(section):
    for key, default in getattr(Config(), section):
        assert f"| `{section}.{key}` | `{default}` |" in REFERENCE


def test_the_example_stage_is_the_one_on_its_page_and_works():
    path = ROOT / "examples" / "rounding_calibration.py"
    assert path.read_text() in (ROOT / "docs" / "extending.md").read_text()
    bench = Bench(load_stand_in(path))
    bench.send(packet("A"), packet("B", IRMS_R=-1))
    bench.drain()
    assert bench.rows("SELECT data ->> 'IRMS_R' FROM measurements_current") == [(252.6,)]
    assert bench.rows("SELECT device_id, error_code FROM failed") == [("B", "NEGATIVE_CURRENT")]
