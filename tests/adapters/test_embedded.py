"""The embedded servers as processes: how they end, and what other tools see of them."""

import shutil
import signal
import socket
import subprocess
import sys

import pytest

from pipeline.buffers.redis import RedisBuffers
from pipeline.ports import Message, Slot, Swap
from tests.adapters.buses import Rig
from tests.adapters.servers import Embedded, running

both = pytest.mark.parametrize("kind", ["broker", "redis"])


def output_of(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    return subprocess.run(command, capture_output=True, check=True, timeout=60).stdout


@both
@pytest.mark.parametrize(
    ("end", "status"), [(lambda process: process.stdin.close(), 0), (subprocess.Popen.terminate, -signal.SIGTERM)]
)
def test_it_outlives_ctrl_c_and_ends_with_its_input_or_sigterm(kind, end, status):
    with running(Embedded(kind)) as server:
        server.process.send_signal(signal.SIGINT)
        with socket.create_connection(("127.0.0.1", server.port)):
            end(server.process)
            assert server.process.wait(60) == status


def test_a_port_in_use_is_one_line(broker):
    command = [sys.executable, "-m", "cinga.embedded", "broker", "--port", str(broker.port)]
    result = subprocess.run(command, input="", capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (2, f"cannot listen on {broker.address}: Address already in use\n")


def test_kcat_reads_the_broker(broker):
    with Rig(broker) as rig:
        rig.bus.publish([Message(rig.topic, b"device", b"reading")])
        assert output_of("kcat", "-b", broker.address, "-C", "-t", rig.topic, "-c", "1") == b"reading\n"


def test_redis_cli_reads_a_buffer():
    with running(Embedded("redis")) as server:
        RedisBuffers(server.address).swap([Swap("a", Slot(None, None), Slot(b"run", b"{\n}"))])
        cli = ("redis-cli", "-p", str(server.port))
        assert output_of(*cli, "get", "device_buffer:a") == b"{\n}\n"
        assert output_of(*cli, "--scan", "--pattern", "device_b*") == b"device_buffer:a\n"
        assert output_of(*cli, "nonsense").startswith(b"ERR unknown command")
