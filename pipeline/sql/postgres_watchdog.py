"""Notices a frozen PostgreSQL. Its kernel still acknowledges TCP, so no timeout of libpq's ends a call to it.

A time limit would also end long statements. So while a call is slow, a second connection asks whether the server is
there, and only silence breaks the first.
"""

import os
import socket
import threading
import time
import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

_CHECK_SEC = 1.0


class Watchdog:
    """Watches one connection from a thread, until that connection is closed or dropped."""

    def __init__(self, connection: psycopg.Connection[Any], settings: Mapping[str, Any]) -> None:
        self.transactions = 0  # the owner counts them, so that a busy connection does not pass for a waiting one
        self._connection = weakref.proxy(connection)
        info = connection.info
        self._settings = {**settings, "host": info.host, "hostaddr": info.hostaddr, "port": info.port}  # of a list
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        with suppress(ReferenceError):
            while not self._connection.closed:
                seen = self.transactions
                time.sleep(_CHECK_SEC)
                if self._still_waits(seen) and self._server_is_silent() and self._still_waits(seen):
                    self._break()

    def _still_waits(self, seen: int) -> bool:
        return self.transactions == seen and self._connection.info.transaction_status == TransactionStatus.ACTIVE

    def _server_is_silent(self) -> bool:
        try:
            psycopg.connect(**self._settings).close()
        except psycopg.Error as error:  # a refusal, such as "too many connections", is an answer
            return isinstance(error, psycopg.errors.ConnectionTimeout)
        return False

    def _break(self) -> None:
        """The waiting call then fails as on any lost connection."""
        with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(self._connection.fileno())) as copy:
            copy.shutdown(socket.SHUT_RDWR)
