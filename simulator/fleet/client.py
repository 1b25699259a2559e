"""Posts to ingest as a device must: again and again, until there is an answer."""

import http.client
import random
import threading
from contextlib import closing
from typing import Any, NamedTuple, Protocol
from urllib.parse import urlsplit

import orjson

from pipeline.errors import InputError

_CONNECTIONS = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
_TIMEOUT_SEC = 30
_FIRST_PAUSE_SEC = 0.1
_LONGEST_PAUSE_SEC = 5.0
_LONGEST_RETRY_AFTER_SEC = 60


class Stop(Protocol):
    """A `threading.Event`, or anything else that can say when to give up."""

    def wait(self, timeout: float, /) -> bool: ...


class Answer(NamedTuple):
    status: int
    body: bytes

    def json(self) -> Any:
        return orjson.loads(self.body)


class IngestClient:
    """One kept-alive connection, for one thread. `url` is ingest's address, with or without `/ingest`."""

    def __init__(self, url: str, token: str | None = None) -> None:
        try:
            address = urlsplit(url)
            self._connection = _CONNECTIONS[address.scheme](address.netloc, timeout=_TIMEOUT_SEC)
        except (KeyError, ValueError, http.client.InvalidURL):
            raise InputError("ingest's address must be like http://127.0.0.1:8470") from None
        self._path = address.path.rstrip("/").removesuffix("/ingest") + "/ingest"
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})

    def post_until_answered(self, body: bytes, stop: Stop | None = None) -> Answer | None:
        """Any status but 408, 429 and 5xx is an answer. None means that `stop` was set first."""
        stop = threading.Event() if stop is None else stop
        pause_sec = _FIRST_PAUSE_SEC
        while True:
            asked_sec = 0
            try:
                self._connection.request("POST", self._path, body, self._headers)
                response = self._connection.getresponse()
                answer = Answer(response.status, response.read())
                if answer.status < 500 and answer.status not in (408, 429):
                    return answer
                retry_after = response.getheader("Retry-After", "")
                asked_sec = min(int(retry_after), _LONGEST_RETRY_AFTER_SEC) if retry_after.isdecimal() else 0
            except (OSError, http.client.HTTPException):
                self._connection.close()
            # The jitter keeps senders that failed together from coming back together.
            if stop.wait(asked_sec + pause_sec * random.uniform(0.5, 1)):
                return None
            pause_sec = min(2 * pause_sec, _LONGEST_PAUSE_SEC)

    def close(self) -> None:
        self._connection.close()


def post_until_answered(url: str, body: bytes, stop: Stop | None = None, token: str | None = None) -> Answer | None:
    """One request on a connection of its own."""
    with closing(IngestClient(url, token)) as client:
        return client.post_until_answered(body, stop)
