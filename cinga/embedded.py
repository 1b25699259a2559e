"""The servers that need nothing installed: `python -m cinga.embedded broker|redis [--port P]`.

Each prints its address, and serves until its standard input closes or SIGTERM comes. Both keep their data in memory.
"""

import argparse
import os
import signal
import socket
import sys

from pipeline.errors import InputError

_HOST = "127.0.0.1"


def _serve(server: str, port: int) -> None:
    if server == "broker":
        from cinga.embedded_broker import broker_on as server_on
    else:
        from cinga.embedded_redis import redis_on as server_on
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the services need us to the end
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # there is nothing to save, and a handler would wait for the read
    try:
        listener = socket.create_server((_HOST, port), backlog=128)
    except OSError as error:
        raise InputError(f"cannot listen on {_HOST}:{port}: {os.strerror(error.errno or 0)}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # its connections inherit this
    with listener, server_on(listener):
        print(f"{_HOST}:{listener.getsockname()[1]}", flush=True)
        sys.stdin.buffer.read()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", choices=["broker", "redis"])
    parser.add_argument("--port", type=int, default=0)
    arguments = parser.parse_args()
    try:
        _serve(arguments.server, arguments.port)
    except InputError as error:
        parser.exit(2, f"{error}\n")
