"""The script that runs the real servers."""

import pytest

from infra.server import InfraError
from infra.servers import Servers


def test_a_missing_program_names_its_package(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InfraError, match="install the Debian package redis-server"):
        Servers(tmp_path).redis.start()


def test_a_folder_that_it_did_not_make_is_neither_used_nor_deleted(tmp_path):
    notes = tmp_path / "redis" / "notes.txt"
    notes.parent.mkdir()
    notes.write_text("mine")
    with pytest.raises(InfraError, match="in the way"):
        Servers(tmp_path).redis.start()
    Servers(tmp_path).down()
    assert notes.read_text() == "mine"
