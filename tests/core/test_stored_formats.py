"""What a release stored opens, whole, in every later one. Each schema version has a dump in `stored/`."""

import json
from contextlib import closing
from pathlib import Path

import apsw
import pytest
from click.testing import CliRunner

from cinga.cli import cli
from pipeline.sql.migrations import MIGRATIONS
from pipeline.sql.sqlite import SqliteDatabase


@pytest.fixture(params=range(1, len(MIGRATIONS) + 1))
def stored(request, tmp_path):
    with closing(apsw.Connection(str(tmp_path / "cinga.db"))) as connection:
        connection.execute((Path(__file__).with_name("stored") / f"v{request.param}.sql").read_text())
    return tmp_path


def columns(db):
    with closing(db), db.read() as tx:
        return tx.query(
            "SELECT t.name, c.name, c.type, c.pk FROM sqlite_schema t, pragma_table_info(t.name) c ORDER BY 1, 2"
        )


def test_it_migrates_to_the_schema_of_a_new_database(stored):
    assert columns(SqliteDatabase(stored / "cinga.db", 0)) == columns(SqliteDatabase(None, 0))


def test_its_results_are_read_and_its_unfinished_readings_complete(stored):
    def cinga(*arguments):
        result = CliRunner().invoke(cli, [*arguments, "--data-dir", str(stored)])
        assert result.exit_code == 0, result.output
        return result.stdout

    def export(*arguments):
        return [json.loads(line) for line in cinga("export", *arguments).splitlines()]

    before = {"waiting": 1, "in_progress": 1, "completed": 4, "permanent_failed": 1, "rejected": 1}
    assert json.loads(cinga("status", "--json"))["readings"] == before
    [hour] = export("windows", "--device", "DONE", "--size", "1h")
    assert (hour["count"], hour["VRMS_T_min"], hour["energy_wh"]) == (4, 200, 3 * 20)
    assert [alarm["event_type"] for alarm in export("alarms")] == ["triggered", "reset"]
    cinga("redrive")
    assert sorted(row["IRMS_R"] for row in export("readings")) == [40] * 4 + [252.572] * 3
    assert json.loads(cinga("status", "--json"))["readings"]["completed"] == 7
