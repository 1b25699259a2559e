"""Redis. It saves its keys when it is stopped, and at no other time."""

import redis

from infra.server import HOST, Server, program


class RedisServer(Server):
    name = "redis"
    variable = "CINGA_REDIS"

    @property
    def address(self) -> str:
        return f"redis://{HOST}:{self.port()}/0"

    @property
    def tls_address(self) -> str:
        return f"rediss://{HOST}:{self.port('tls')}/0?ssl_ca_certs={self.authority}"

    def command(self) -> list[str]:
        executable, certificate = program("redis-server", "redis-server"), str(self.certificate())
        self.data.mkdir(exist_ok=True)
        listening = ["--bind", HOST, "--port", str(self.port()), "--tls-port", str(self.port("tls"))]
        tls = ["--tls-cert-file", certificate, "--tls-key-file", certificate, "--tls-auth-clients", "no"]
        saving = ["--dir", str(self.data), "--save", "", "--shutdown-on-sigterm", "save"]
        return [executable, *listening, *tls, *saving]

    def answers(self) -> bool:
        try:
            with redis.Redis.from_url(self.address, socket_timeout=1) as client:
                return bool(client.ping())
        except redis.RedisError:
            return False
