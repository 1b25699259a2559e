"""An outage of an outside server. The server is left alone: each service loses its own connections to it."""

import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import psutil

from cinga.injection.board import Board
from pipeline.errors import Outage
from pipeline.ports import Ports
from simulator.faults.base import Server

_NEEDS_NO_SERVER = {"assignment", "close", "commit", "owns"}
_SEVER_SEC = 0.1


class _Link:
    """An adapter that is refused while its server is cut off, and that a delayed event's thread may share."""

    def __init__(self, adapter: object, server: Server, board: Board) -> None:
        self._adapter = adapter
        self._server = server
        self._board = board
        self._lock = threading.Lock()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method: Callable[..., Any] = getattr(self._adapter, name)

        def call(*arguments: Any) -> Any:
            if self._server in self._board.look().cut:
                raise Outage(f"{self._server}: an injected fault has cut the connection")
            with self._lock:
                result = method(*arguments)
            return _Link(result, self._server, self._board) if name == "consumer" else result

        vars(self)[name] = chosen = method if name in _NEEDS_NO_SERVER else call
        return chosen


def link(adapter: object, server: Server, board: Board) -> Any:
    return _Link(adapter, server, board)


def linked(ports: Ports, board: Board) -> Ports:
    bus, buffers = link(ports.bus, "kafka", board), link(ports.buffers, "redis", board)
    return replace(ports, bus=bus, buffers=buffers, db=link(ports.db, "database", board))


def sever_while_cut(board: Board, stop: threading.Event) -> None:
    """Break this process's connections in mid-call, and again whenever a client has mended one."""
    while not stop.wait(_SEVER_SEC):
        if ports := {port for ports in board.look().cut.values() for port in ports}:
            for connection in psutil.Process().net_connections("tcp"):
                if connection.raddr and connection.raddr.port in ports:
                    _sever(connection.fd, connection.raddr.port)


def _sever(descriptor: int, port: int) -> None:
    with suppress(OSError):
        copy = os.dup(descriptor)
        try:
            connection = socket.socket(fileno=copy)
        except OSError:
            os.close(copy)
            raise
        with connection:
            if connection.getpeername()[1:2] == (port,):  # the descriptor may have been given to another since
                connection.shutdown(socket.SHUT_RDWR)
