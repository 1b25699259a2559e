"""Runs `cinga replay` and `cinga export` on one data folder."""

import json
from pathlib import Path

from click.testing import CliRunner

from cinga.cli import cli


def refuse(constant):
    raise AssertionError(f"{constant} is not strict JSON")


class Folder:
    def __init__(self, path: Path):
        self.path = path
        self.data_dir = path / "data"

    def write(self, name, text):
        (self.path / name).write_text(text, encoding="utf-8")
        return self.path / name

    def cinga(self, *arguments):
        return CliRunner().invoke(cli, [*map(str, arguments), "--data-dir", str(self.data_dir)], catch_exceptions=False)

    def replay(self, *arguments):
        result = self.cinga("replay", *arguments, "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def export(self, *arguments):
        result = self.cinga("export", *arguments)
        assert result.exit_code == 0, result.output
        return [json.loads(line, parse_constant=refuse) for line in result.stdout.splitlines()]
