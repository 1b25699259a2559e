"""`cinga` as a user runs it: real processes, driven by the command line and HTTP."""

import json
import re
import signal
import subprocess
import sys
import urllib.error
import urllib.request

import psutil

from tests.waiting import eventually

CINGA = [sys.executable, "-m", "cinga"]


def cinga(*arguments, **options):
    return subprocess.run([*CINGA, *map(str, arguments)], capture_output=True, text=True, timeout=180, **options)


def alive(processes):
    def lives(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if lives(process)]


class Running:
    def __init__(self, data_dir, *options):
        self.data_dir = data_dir
        arguments = ["run", "--data-dir", data_dir, "--port", 0, "--console-port", 0, "--devices", 0, *options]
        self.process = subprocess.Popen(
            [*CINGA, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        self.greeting = ""
        while "curl" not in self.greeting:
            line = self.process.stdout.readline()
            assert line, "cinga run ended before it was ready"
            self.greeting += line
        self.url = re.search(r"Ingest +(\S+)/ingest", self.greeting)[1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        if not self.process.stdout.closed:
            self.summary = self.process.communicate(timeout=60)[0]
        return self.process.returncode

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def post(self, packets, **headers):
        body = packets if isinstance(packets, bytes) else json.dumps(packets).encode()
        try:
            with urllib.request.urlopen(urllib.request.Request(f"{self.url}/ingest", body, headers)) as response:
                return response.status, json.load(response)
        except urllib.error.HTTPError as error:
            with error:
                return error.code, json.load(error)

    def status(self):
        return json.loads(cinga("status", "--json", "--data-dir", self.data_dir).stdout)

    def pid_of(self, name):
        return next(service["pid"] for service in self.status()["services"] if service["name"] == name)

    def await_readings(self, **counts):
        eventually(lambda: counts.items() <= self.status()["readings"].items())

    def export(self, table):
        return [json.loads(line) for line in cinga("export", table, "--data-dir", self.data_dir).stdout.splitlines()]
