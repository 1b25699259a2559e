"""`cinga run` with a password and verified TLS on all three servers. No password shows, let in or not."""

import stat
from urllib.parse import urlsplit

import psutil
import pytest
import redis
import tomli_w

from pipeline.contracts.example import EXAMPLE_PACKET
from tests.adapters.servers import clean_environment, real_servers
from tests.processes.running import Running, cinga
from tests.waiting import eventually

pytestmark = pytest.mark.real


class Secured:
    """The settings that reach the servers, as text that a test can spoil."""

    def __init__(self, plain_db, config):
        self.servers = servers = real_servers()
        self._config = config
        db = servers.postgres.url(urlsplit(plain_db).path.lstrip("/"), tls=True)
        self.passwords = {
            "kafka": servers.kafka.tls_options["sasl.password"],
            "redis": "for-redis-only",
            "postgres": urlsplit(db).password,
        }
        with redis.Redis.from_url(servers.redis.address) as client:
            client.execute_command("ACL", "SETUSER", "cinga", "on", f">{self.passwords['redis']}", "~*", "+@all")
        self._addresses = {
            "--kafka": servers.kafka.tls_address,
            "--redis": servers.redis.tls_address.replace("://", f"://cinga:{self.passwords['redis']}@"),
            "--db": db,
        }

    def options(self, right="", wrong=""):
        self._config.write_text(tomli_w.dumps({"kafka": self.servers.kafka.tls_options}).replace(right, wrong))
        addresses = [f"{option}={address.replace(right, wrong)}" for option, address in self._addresses.items()]
        return ["--config", self._config, *addresses]

    def leaks(self, data_dir, *texts):
        """The servers whose password is in one of the texts, or in a file that another user can read."""
        files = [path for path in data_dir.rglob("*") if path.is_file()]
        assert data_dir / "cinga.log" in files
        public = [
            path for path in files if path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH) or path.suffix == ".log"
        ]
        shown = "".join([*texts, *(path.read_text("latin-1") for path in public)])
        return [server for server, password in self.passwords.items() if password in shown]

    def refusal(self, data_dir, right, wrong):
        ending = ["--port", 0, "--console-port", 0, "--duration", 0]
        run = cinga("run", "--data-dir", data_dir, *ending, *self.options(right, wrong))
        assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1), run.stderr
        assert self.leaks(data_dir, run.stderr) == []
        return run.stderr.lower()


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with clean_environment() as environment:
        yield Secured(environment["CINGA_DB"], tmp_path_factory.mktemp("config") / "cinga.toml")


@pytest.mark.parametrize(
    ("server", "cause"),
    [("kafka", "authentication failed"), ("redis", "invalid username-password"), ("postgres", "authentication failed")],
)
def test_a_wrong_password_is_one_line(server, cause, secured, tmp_path):
    password = secured.passwords[server]
    line = secured.refusal(tmp_path, password, password + "x")
    assert server in line and cause in line


@pytest.mark.parametrize(("server", "stranger"), [("kafka", "redis"), ("redis", "postgres"), ("postgres", "kafka")])
def test_an_untrusted_certificate_is_one_line(server, stranger, secured, tmp_path):
    authorities = {each.name: str(each.authority) for each in secured.servers.all}
    line = secured.refusal(tmp_path, authorities[server], authorities[stranger])
    assert server in line and "certificate verify failed" in line


def test_readings_complete_and_outages_show_no_password(secured, tmp_path):
    with Running(tmp_path, "--record", tmp_path / "recording.jsonl", *secured.options()) as running:
        running.post(EXAMPLE_PACKET)
        running.await_readings(completed=1)
        assert [row["VRMS_R"] for row in running.export("readings")] == [229.63]
        commands = [" ".join(each.cmdline()) for each in (psutil.Process(running.process.pid), *running.children())]
        assert sum("cinga" in command for command in commands) >= 10
        secured.servers.postgres.restart()
        secured.servers.redis.restart_empty()  # it has forgotten our user
        eventually(lambda: running.post(EXAMPLE_PACKET | {"device_id": "OTHER"})[0] == 202)
        status = eventually(lambda: "for Redis" in (shown := cinga("status", "--data-dir", tmp_path).stdout) and shown)
        assert secured.leaks(tmp_path, *commands, status) == []  # while run.json is there
    assert secured.leaks(tmp_path, running.greeting, running.summary) == []
