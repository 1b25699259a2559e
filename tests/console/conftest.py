import pytest

from tests.adapters.servers import fresh_database
from tests.console.served import Served


@pytest.fixture(scope="package", params=["sqlite", pytest.param("postgres", marks=pytest.mark.real)])
def pipeline(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    if request.param == "sqlite":
        with Served(folder) as served:
            yield served
    else:
        with fresh_database() as url, Served(folder, "--db", url) as served:
            yield served


@pytest.fixture
def served(pipeline):
    yield pipeline
    pipeline.act("heal")
