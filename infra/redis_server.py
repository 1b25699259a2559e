"""Redis. It saves its keys when it is stopped, and at no other time."""

import redis

from infra.server import HOST, Server, program


class RedisServer(Server):
    name = "redis"
    variable = "CINGA_REDIS"

    @property
    def address(self) -> str:
        return f"redis://{HOST}:{self.port()}/0"

    def command(self) -> list[str]:
        self.data.mkdir(exist_ok=True)
        listening = ["--bind", HOST, "--port", str(self.port())]
        saving = ["--dir", str(self.data), "--save", "", "--shutdown-on-sigterm", "save"]
        return [program("redis-server", "redis-server"), *listening, *saving]

    def answers(self) -> bool:
        try:
            with redis.Redis.from_url(self.address, socket_timeout=1) as client:
                return bool(client.ping())
        except redis.RedisError:
            return False
