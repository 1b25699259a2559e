"""Runs the manual's shell blocks as a reader would, and holds them to the `text` blocks that follow them."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.waiting import eventually

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(?:sh|console)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
# These set up or check the checkout that this test is running in, or have a test of their own.
ELSEWHERE = re.compile(r"(git|cd|pip|source) |make (?!run-pipeline)")
ENDLESS = re.compile(r"^(make run-pipeline|\S*cinga run)(?!.*--duration).*\n", re.MULTILINE)
LOOKS_ONLY = re.compile(r"(\S*cinga (trace|status|export) ?.*\n)+")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def shows(output, expected):
    """Each expected line is in the output, in order. Spacing is free, and … stands for anything."""
    lines = [".*".join(re.escape(part) for part in "".join(line.split()).split("…")) for line in expected.splitlines()]
    found = iter("".join(line.split()) for line in output.splitlines())
    return all(any(re.search(pattern, line) for line in found) for pattern in lines if pattern)


class Reader:
    def __init__(self, folder, exits):
        self.folder, self.exits = folder, exits
        self.ports = {"8470": free_port(), "8471": free_port()}
        for name in ("Makefile", "examples", "fixtures"):
            (folder / name).symlink_to(ROOT / name)
        (folder / ".venv").symlink_to(sys.prefix)
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("CINGA_")} | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "CINGA_PORT": self.ports["8470"],
            "CINGA_CONSOLE_PORT": self.ports["8471"],
            "MAKEFLAGS": "RUNTIME= DEV=",  # the environment is set up already
        }

    def follow(self, block, expected):
        typed = [line.removeprefix("$ ") for line in block.splitlines(keepends=True)]
        lines = [line for line in typed if not ELSEWHERE.match(line)]
        if "cinga run" in block:
            self.exits.close()  # Ctrl-C in the pipeline that an earlier block left running
        script = re.sub(r"(?<=:)847[01]\b", lambda port: self.ports[port[0]], "".join(lines))
        for index, part in enumerate(ENDLESS.sub(lambda line: f"\0{line[0]}\0", script).split("\0")):
            if index % 2:
                self.leave_running(part)
            elif LOOKS_ONLY.fullmatch(part):
                eventually(lambda part=part: shows(self.run(part), expected))  # a reader is slower than the pipeline
            elif part.strip():
                assert shows(output := self.run(part), expected), f"{part}\n{output}"

    def start(self, script, **options):
        command = ["bash", "-e", "-c", script]
        options |= {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True, "process_group": 0}
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, **options)

    def run(self, script):
        process = self.start(script, stderr=subprocess.STDOUT)
        output = process.communicate(timeout=600)[0]
        assert process.returncode == 0, f"{script}\n{output}"
        return output

    def leave_running(self, script):
        process = self.exits.enter_context(self.start(script, stderr=subprocess.DEVNULL))
        self.exits.callback(process.communicate, timeout=60)
        self.exits.callback(os.killpg, process.pid, signal.SIGINT)
        assert any("curl" in line for line in process.stdout), f"{script} ended before it was ready"


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_commands_do_what_the_page_says(page, tmp_path):
    blocks = BLOCK.findall((ROOT / page).read_text())
    assert blocks
    with ExitStack() as exits:
        reader = Reader(tmp_path, exits)
        for block, expected in blocks:
            reader.follow(block, expected)
