"""fakeredis behind a TCP socket.

Its own TCP server polls each connection 100 times a second, parses line by line in Python, and cuts off a reply that
does not fit the socket's buffer. This one blocks, and parses with hiredis.
"""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import hiredis
import redis
from fakeredis import FakeServer
from fakeredis._clients._tcp_server import encode_reply
from fakeredis._core._database import Item
from fakeredis._helpers import OK
from fakeredis._socket import FakeSocket

_RECEIVE_BYTES = 1 << 18


class _Session(FakeSocket):
    def _run_command(self, func: Any, sig: Any, args: list[Any], from_script: bool) -> Any:
        """MGET and MSET are nearly all of the traffic, and the general path costs them ten times as much."""
        if sig.name == "mget":
            items = map(self._db.get, args)
            return [item.value if item is not None and type(item.value) is bytes else None for item in items]
        if sig.name == "mset" and from_script and not self._db._watches:
            sig.check_arity(args)
            self._db._dict.update(zip(args[::2], map(Item, args[1::2]), strict=True))
            return OK
        return super()._run_command(func, sig, args, from_script)

    def answer(self, request: list[bytes]) -> bytes:
        self._process_command(request)
        replies = []
        while self.responses and not self.responses.empty():
            replies.append(encode_reply(self.responses.get(), self._client_info.protocol_version))
        return b"".join(replies)


@contextmanager
def redis_on(listener: socket.socket) -> Iterator[None]:
    threading.Thread(target=_accept, args=(listener, FakeServer()), daemon=True).start()
    yield


def _accept(listener: socket.socket, server: FakeServer) -> None:
    with suppress(OSError):  # the listener was closed
        while True:
            threading.Thread(target=_converse, args=(listener.accept()[0], server), daemon=True).start()


def _converse(connection: socket.socket, server: FakeServer) -> None:
    session = _Session(server, db=0, client_class=redis.Redis)
    reader = hiredis.Reader()
    with connection, suppress(OSError, hiredis.ProtocolError):
        while data := connection.recv(_RECEIVE_BYTES):
            reader.feed(data)
            while (request := reader.gets()) is not False:
                connection.sendall(session.answer(request))
    session.close()
