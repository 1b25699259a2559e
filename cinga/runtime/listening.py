"""Listening sockets. The supervisor holds them, so that requests queue while a process restarts."""

import ipaddress
import os
import socket

from pipeline.errors import InputError


def listen(host: str, port: int, option: str, token: str | None = None) -> socket.socket:
    try:
        found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    except (socket.gaierror, UnicodeError):
        raise InputError(f"--host {host} is not a known address") from None
    family, *_, address = found[0]
    if not token and not ipaddress.ip_address(address[0]).is_loopback:
        raise InputError(f"listening on {host}, beyond loopback, needs a token: set CINGA_TOKEN")
    try:
        return socket.create_server(address, family=family, backlog=1024)
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise InputError(f"cannot listen on {host}:{port}: {cause}; pick another with {option}") from None


def url_of(listener: socket.socket) -> str:
    """An address at which this machine reaches the listener."""
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
