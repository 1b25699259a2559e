"""PostgreSQL, with a password of its own: whoever logs in as its superuser can run programs."""

import os
import pwd
import secrets
import shutil
import signal
from pathlib import Path
from typing import Any

import psycopg

from infra.server import HOST, Server, program

_USER = "cinga"
_SETTINGS = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "shared_buffers": "512MB",
    "max_wal_size": "2GB",
    "autovacuum_naptime": "10s",  # the ledger's queues turn over many times a minute
}


def _program(name: str) -> str:
    folders = Path("/usr/lib/postgresql").glob("*/bin")
    return program(name, "postgresql", max(folders, key=lambda folder: float(folder.parent.name), default=None))


class PostgresServer(Server):
    name = "postgres"
    variable = "CINGA_DB"
    stop_signal = signal.SIGINT  # SIGTERM would wait for the clients to leave

    @property
    def address(self) -> str:
        return self.url("postgres")

    def url(self, database: str, *, tls: bool = False) -> str:
        """One port serves both ways, and libpq would choose TLS unless told not to."""
        mode = f"verify-full&sslrootcert={self.authority}" if tls else "disable"
        return (
            f"postgresql://{_USER}:{self._password_file().read_text()}@{HOST}:{self.port()}/{database}?sslmode={mode}"
        )

    def fresh_database(self, name: str) -> str:
        """The URL of an empty database, in place of any with this name."""
        self.drop_database(name)
        self._administer("CREATE DATABASE {}", name)
        return self.url(name)

    def drop_database(self, name: str) -> None:
        self._administer("DROP DATABASE IF EXISTS {} WITH (FORCE)", name)

    def account(self) -> dict[str, Any]:
        """PostgreSQL refuses to run as root."""
        if os.geteuid():
            return {}
        nobody = pwd.getpwnam("nobody")
        return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def command(self) -> list[str]:
        if not self.data.exists():
            initdb, password_file = _program("initdb"), self._password_file()
            if account := self.account():
                for path in (self.folder, password_file):
                    shutil.chown(path, account["user"], account["group"])
            login = ["-U", _USER, "--auth=scram-sha-256", f"--pwfile={password_file}"]
            self.set_up([initdb, "-D", self.data, *login, "--encoding=UTF8", "--locale=C", "--no-sync"])
        # It is stopped by now, but a killed server that nobody has reaped would still pass for the owner of this file.
        (self.data / "postmaster.pid").unlink(missing_ok=True)
        tls = {"ssl": "on", "ssl_cert_file": self.certificate(), "ssl_key_file": self.certificate()}
        settings = [f"--{name}={value}" for name, value in (_SETTINGS | tls).items()]
        return [_program("postgres"), "-D", str(self.data), "-p", str(self.port()), *settings]

    def answers(self) -> bool:
        try:
            psycopg.connect(self.address, connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True

    def _password_file(self) -> Path:
        path = self.folder / "password"
        if not path.exists():
            self.make_folder()
            path.touch(0o600)
            path.write_text(secrets.token_hex(16))
        return path

    def _administer(self, statement: str, name: str) -> None:
        with psycopg.connect(self.address, autocommit=True) as connection:
            connection.execute(psycopg.sql.SQL(statement).format(psycopg.sql.Identifier(name)))
