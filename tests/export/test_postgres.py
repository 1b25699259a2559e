import pytest

from tests.adapters.servers import fresh_database
from tests.export.commands import Folder
from tests.export.test_export import filled

pytestmark = pytest.mark.real
_BY_THE_CLOCK = {"trace_id", "admitted_at", "end_to_end_ms", "created_at", "received_at"}


def tables(folder: Folder):
    names = ("readings", "windows", "alarms", "runs", "event-log", "rejects")
    exports = [folder.export(name, *span) for name in names for span in ([], ["--from", "2024-01-10T10:05Z"])]
    return [[{key: row[key] for key in row.keys() - _BY_THE_CLOCK} for row in rows] for rows in exports]


def test_a_replay_into_postgresql_exports_what_sqlite_does(tmp_path_factory, monkeypatch):
    expected = tables(filled(tmp_path_factory.mktemp("sqlite")))
    with fresh_database() as url:
        monkeypatch.setenv("CINGA_DB", url)
        folder = filled(tmp_path_factory.mktemp("postgres"))
        assert tables(folder) == expected
        assert not (folder.data_dir / "cinga.db").exists()
