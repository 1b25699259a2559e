import os

import pytest

from cinga.demo.guide import Guide
from pipeline.errors import WorkError
from tests.processes.running import cinga


def test_the_tour_runs_unattended_and_leaves_nothing_behind(tmp_path):
    result = cinga("demo", "--unattended", cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert result.returncode == 0, result.stderr
    for shown in (
        "timers are shortened",
        "http://127.0.0.1:",
        "12.6286 -> 252.572 A",
        "retry 2 of 3 to synthesis",
        "MAX_RETRY_EXCEEDED",
        "1 duplicate",
        "observer.buffer.replaced.v1",
        "0 waiting, 0 in progress",
    ):
        assert shown in result.stdout
    assert not list(tmp_path.iterdir())


def test_what_does_not_happen_ends_the_tour(monkeypatch):
    monkeypatch.setattr("cinga.demo.guide._PATIENCE_SEC", 0.1)
    with pytest.raises(WorkError, match="in vain for a retry"):
        Guide(None, None, None, unattended=True).wait_for("a retry", lambda: None)
