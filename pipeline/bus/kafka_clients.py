"""How every librdkafka client is configured, and how its errors become text that holds no secret."""

import logging
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException

from pipeline.errors import InputError, Outage

TIMEOUT_SEC = 4.0

Client = TypeVar("Client")

_SECRET_OPTION = re.compile(r"password|passphrase|secret|key\.pem|jaas|oauthbearer\.config")
_LOG = logging.getLogger(__name__)


class KafkaClients:
    def __init__(self, servers: str, options: Mapping[str, Any]) -> None:
        self._servers = servers
        self._options = options
        self._secrets = [str(value) for name, value in options.items() if value and _SECRET_OPTION.search(name)]
        self._last_error = ""

    def make(
        self, kind: Callable[[dict[str, Any]], Client], tuning: Mapping[str, Any], required: Mapping[str, Any]
    ) -> Client:
        """The user's options override `tuning`. The guarantees rest on `required`, which they cannot."""
        settings = {
            "bootstrap.servers": self._servers,
            "client.id": "cinga",
            "log_level": 0,  # its log goes straight to stderr; what matters also comes to the error callback
            "error_cb": self.note,
            "socket.nagle.disable": True,
            "reconnect.backoff.max.ms": 1000,
            "enable.metrics.push": False,
            **tuning,
            **self._options,
            **required,
        }
        try:
            return kind(settings)
        except (KafkaException, TypeError, ValueError) as error:
            raise InputError(f"bad Kafka option: {self._text(error)}") from None

    def note(self, error: KafkaError) -> None:
        """Keep a connection's error, which explains the timeout that follows it."""
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = self._text(error)
            _LOG.debug("Kafka: %s", self._last_error)

    def outage(self, error: object) -> Outage:
        cause, self._last_error = self._last_error, ""
        return Outage(f"Kafka at {self._servers}: {self._text(error)}" + (f" ({cause})" if cause else ""))

    def _text(self, error: object) -> str:
        if isinstance(error, KafkaException):
            error = error.args[0]
        text = error.str() if isinstance(error, KafkaError) else str(error)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())
