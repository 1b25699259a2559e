"""Start and stop real Kafka, Redis and PostgreSQL on loopback. CINGA_INFRA_DIR names their scratch folder."""

import argparse
import hashlib
import os
import shlex
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from infra.kafka_server import KafkaServer
from infra.postgres_server import PostgresServer
from infra.redis_server import RedisServer
from infra.server import InfraError

_CHECKOUT = Path(__file__).resolve().parent.parent


class Servers:
    """The three together. Any process that names the same folder finds the same servers."""

    def __init__(self, root: Path | None = None) -> None:
        checkout = hashlib.sha256(bytes(_CHECKOUT)).hexdigest()[:8]
        default = Path(tempfile.gettempdir(), f"cinga-infra-{os.getuid()}-{checkout}")
        self.root = Path(root or os.environ.get("CINGA_INFRA_DIR") or default).resolve()
        if self.root.exists() and self.root.stat().st_uid != os.getuid():
            raise InfraError(f"{self.root} belongs to another user: set CINGA_INFRA_DIR")
        self.kafka = KafkaServer(self.root)
        self.redis = RedisServer(self.root)
        self.postgres = PostgresServer(self.root)
        self.all = (self.kafka, self.redis, self.postgres)
        self.env_file = self.root / "cinga.env"

    def up(self) -> None:
        if not self.root.exists():
            self.root.mkdir(parents=True)
            self.root.chmod(0o755)  # PostgreSQL may run as another user
        with ThreadPoolExecutor() as pool:
            for started in [pool.submit(server.start) for server in self.all]:
                started.result()
        self.env_file.touch(0o600)
        exports = (f"export {name}={shlex.quote(value)}\n" for name, value in self.environment().items())
        self.env_file.write_text("".join(exports))

    def down(self) -> None:
        """Stop the servers, and delete their data."""
        for server in self.all:
            if server is self.postgres:
                server.stop()  # or its shared memory stays behind
            server.kill()
            if server.made_its_folder():
                shutil.rmtree(server.folder)
        self.env_file.unlink(missing_ok=True)
        with suppress(OSError):
            self.root.rmdir()

    def environment(self) -> dict[str, str]:
        return {server.variable: server.address for server in self.all}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["up", "down", "status"])
    action = parser.parse_args().action
    try:
        servers = Servers()
        if action == "down":
            servers.down()
            return 0
        if action == "up":
            servers.up()
    except InfraError as error:
        print(error, file=sys.stderr)
        return 2
    for server in servers.all:
        process = server.process()
        print(f"{server.name}: " + (f"up, process {process.pid}" if process else "down"), file=sys.stderr)
    if not (all(server.process() for server in servers.all) and servers.env_file.exists()):
        return 1
    print(f"To use them: . {servers.env_file}", file=sys.stderr)
    print(servers.env_file.read_text(), end="")
    return 0


if __name__ == "__main__":
    sys.exit(main())
