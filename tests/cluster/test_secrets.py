"""No password reaches `ps`, the log or the terminal, whether its server lets us in or not."""

import subprocess
from urllib.parse import urlsplit

import psutil
import pytest
import redis

from infra.kafka_server import SASL_PASSWORD, SASL_USER
from pipeline.contracts.example import EXAMPLE_PACKET
from tests.adapters.servers import clean_environment, real_servers
from tests.processes.running import Running, cinga
from tests.waiting import eventually

pytestmark = pytest.mark.real

REDIS_PASSWORD = "for-redis-only"
SASL = """
[kafka]
"security.protocol" = "SASL_PLAINTEXT"
"sasl.mechanism" = "PLAIN"
"sasl.username" = "{user}"
"sasl.password" = "{password}"
"""


@pytest.fixture(scope="module")
def passwords_and_options(tmp_path_factory):
    with clean_environment() as environment:
        servers, folder = real_servers(), tmp_path_factory.mktemp("secrets")
        with redis.Redis.from_url(servers.redis.address) as client:
            client.execute_command("ACL", "SETUSER", "cinga", "on", f">{REDIS_PASSWORD}", "~*", "+@all")
        db_password = urlsplit(environment["CINGA_DB"]).password

        def options(**suffixes):
            config = folder / "cinga.toml"
            config.write_text(SASL.format(user=SASL_USER, password=SASL_PASSWORD + suffixes.get("kafka", "")))
            login = f"://cinga:{REDIS_PASSWORD}{suffixes.get('redis', '')}@"
            return [
                *("--config", config, "--kafka", servers.kafka.sasl_address),
                *("--redis", servers.redis.address.replace("://", login)),
                *("--db", environment["CINGA_DB"].replace(db_password, db_password + suffixes.get("db", ""))),
            ]

        yield (SASL_PASSWORD, REDIS_PASSWORD, db_password), options


@pytest.mark.parametrize("wrong", ["kafka", "redis", "db"])
def test_a_refused_login(wrong, passwords_and_options, tmp_path):
    passwords, options = passwords_and_options
    run = cinga("run", "--data-dir", tmp_path, "--port", 0, "--console-port", 0, *options(**{wrong: "x"}))
    assert run.returncode == 2, run.stderr
    shown = run.stdout + run.stderr + (tmp_path / "cinga.log").read_text()
    assert [password for password in passwords if password in shown] == []


def test_a_run_with_outages(passwords_and_options, tmp_path):
    passwords, options = passwords_and_options
    log = tmp_path / "cinga.log"
    with Running(tmp_path, *options()) as running:
        running.post(EXAMPLE_PACKET)
        running.await_readings(completed=1)
        pids = [str(each.pid) for each in (psutil.Process(running.process.pid), *running.children())]
        listed = subprocess.run(["ps", "-ww", "-o", "args=", "-p", ",".join(pids)], capture_output=True, text=True)
        assert listed.stdout.count("cinga") >= 10
        real_servers().redis.restart_empty()  # it has forgotten our user
        running.post(EXAMPLE_PACKET | {"device_id": "OTHER"})
        eventually(lambda: "waiting for Redis" in log.read_text())
        real_servers().postgres.restart()
        status = cinga("status", "--data-dir", tmp_path)
    shown = listed.stdout + status.stdout + status.stderr + running.greeting + running.summary + log.read_text()
    assert [password for password in passwords if password in shown] == []
