"""Servers for tests: the embedded ones as child processes, and the real ones of `make infra-up`."""

import subprocess
import sys
import uuid
from contextlib import contextmanager

import pytest

from infra.servers import Servers


class Embedded:
    """`broker` or `redis`, with the same controls as a real server."""

    def __init__(self, kind):
        self.kind = kind
        self.port = 0
        self.process = None

    @property
    def address(self):
        return f"127.0.0.1:{self.port}" if self.kind == "broker" else f"redis://127.0.0.1:{self.port}"

    def start(self):
        if self.process is None:
            command = [sys.executable, "-m", "cinga.embedded", self.kind, "--port", str(self.port)]
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            self.port = int(self.process.stdout.readline().rpartition(":")[2])

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()
            self.process.stdin.close()
            self.process.stdout.close()
            self.process = None

    def restart_empty(self):
        self.kill()
        self.start()


@contextmanager
def running(server):
    server.start()
    try:
        yield server
    finally:
        server.kill()


def real_servers():
    servers = Servers()
    if not servers.env_file.exists():
        pytest.fail("the real servers are down: run `make infra-up`", pytrace=False)
    for server in servers.all:
        if not server.process():  # an earlier test killed it
            server.start()
    return servers


@contextmanager
def fresh_database():
    """The URL of an empty PostgreSQL database, dropped afterwards."""
    name = unique("test")
    url = real_servers().postgres.fresh_database(name)
    try:
        yield url
    finally:
        real_servers().postgres.drop_database(name)


@contextmanager
def clean_environment():
    """CINGA_KAFKA, CINGA_REDIS and CINGA_DB for a whole pipeline: no topic, group, key or table is there."""
    servers = real_servers()
    servers.kafka.restart_empty()
    servers.redis.restart_empty()
    with fresh_database() as url:
        yield {**servers.environment(), "CINGA_DB": url}


def unique(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:10]}"
