import pytest

from pipeline.bus import kafka, kafka_admin
from tests.adapters.servers import Embedded, running


@pytest.fixture(scope="session")
def broker():
    with running(Embedded("broker")) as server:
        yield server


@pytest.fixture
def impatient(monkeypatch):
    """Call it once the broker is away, so that the test need not sit out the whole timeout."""

    def shorten():
        for module in (kafka, kafka_admin):
            monkeypatch.setattr(module, "TIMEOUT_SEC", 0.3)
        return monkeypatch.undo

    return shorten
