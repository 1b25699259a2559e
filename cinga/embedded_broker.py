"""librdkafka's built-in broker, through its C API, on a socket of our choice."""

import ctypes
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_char_p, c_int, c_size_t, c_void_p

import psutil
from confluent_kafka import cimpl

_PRODUCER = 0
_BROKER_ID = 1
_SIGNATURES = {
    "rd_kafka_conf_new": (c_void_p, []),
    "rd_kafka_conf_set": (c_int, [c_void_p, c_char_p, c_char_p, c_char_p, c_size_t]),
    "rd_kafka_new": (c_void_p, [c_int, c_void_p, c_char_p, c_size_t]),
    "rd_kafka_destroy": (None, [c_void_p]),
    "rd_kafka_mock_cluster_new": (c_void_p, [c_void_p, c_int]),
    "rd_kafka_mock_cluster_bootstraps": (c_char_p, [c_void_p]),
    "rd_kafka_mock_cluster_destroy": (None, [c_void_p]),
    "rd_kafka_mock_broker_set_host_port": (None, [c_void_p, c_int, c_char_p, c_int]),
    "rd_kafka_mock_broker_set_rtt": (c_int, [c_void_p, c_int, c_int]),
}


@contextmanager
def broker_on(listener: socket.socket) -> Iterator[None]:
    library = ctypes.CDLL(cimpl.__file__)  # it links the librdkafka that the wheel ships
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    error = ctypes.create_string_buffer(512)
    settings = library.rd_kafka_conf_new()
    library.rd_kafka_conf_set(settings, b"log_level", b"0", error, len(error))
    client = library.rd_kafka_new(_PRODUCER, settings, error, len(error))
    cluster = client and library.rd_kafka_mock_cluster_new(client, 1)
    if not cluster:
        raise OSError(f"librdkafka could not start its broker: {error.value.decode()}")

    # The broker picks a port of its own, and a restart must keep the address. So it advertises ours, and our socket
    # takes the place of the one it listens on.
    own_port = int(library.rd_kafka_mock_cluster_bootstraps(cluster).rpartition(b":")[2])
    host, port = listener.getsockname()
    library.rd_kafka_mock_broker_set_host_port(cluster, _BROKER_ID, host.encode(), port)
    sockets = psutil.Process().net_connections("tcp4")
    own = next(s for s in sockets if s.status == psutil.CONN_LISTEN and s.laddr and s.laddr.port == own_port)
    os.dup2(listener.fileno(), own.fd)
    library.rd_kafka_mock_broker_set_rtt(cluster, _BROKER_ID, 0)  # wakes its thread, which waits on the old socket
    try:
        yield
    finally:
        library.rd_kafka_mock_cluster_destroy(cluster)
        library.rd_kafka_destroy(client)
