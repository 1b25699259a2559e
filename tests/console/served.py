"""A running pipeline, seen through its console."""

import http.client
import json
import re
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlencode

import redis

from tests.processes.running import Running, cinga
from tests.waiting import eventually

HOSTILE_ID = "<IMG SRC=X ONERROR=ALERT(1)>[RED]&%/?"
CONFIG = """
[observer]
backoff_sec = [1]
max_retry = 1000

[devices."400000011D081B70"]
ct_ratio = 20
"""


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str


class Served(Running):
    def __init__(self, folder, *options):
        (folder / "cinga.toml").write_text(CONFIG)
        super().__init__(folder / "data", "--config", folder / "cinga.toml", *options)
        self.console = re.search(r"Console +(\S+)", self.greeting)[1]
        self.redis = re.search(r"Redis +(\S+)", self.greeting)[1]

    def request(self, method, path, body=None, headers=None):
        with closing(http.client.HTTPConnection(self.console.removeprefix("http://"), timeout=60)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())

    def get(self, route, **query):
        return json.loads(self.request("GET", f"/api/{route}?{urlencode(query)}").text)

    def act(self, route, **order):
        reply = self.request("POST", f"/api/{route}", json.dumps(order), {"Content-Type": "application/json"})
        return json.loads(reply.text)

    def command(self, *arguments):
        return cinga(*arguments, "--data-dir", self.data_dir)

    def buffer(self, device_id):
        with closing(redis.Redis.from_url(self.redis)) as client:
            return json.loads(client.get(f"device_buffer:{device_id}"))

    def readings(self):
        return self.get("overview")["readings"]

    def complete(self, packets):
        """Post, wait until nothing is under way, and return the newest stream id."""
        assert self.post(packets)[0] == 202
        return eventually(lambda: not (now := self.readings())["waiting"] + now["in_progress"] and now["accepted"])

    def journey_when(self, stream_id, condition):
        return eventually(lambda: condition(journey := self.get("journey", stream_id=stream_id)) and journey)


def packet(device_id, time="2026-03-12T09:00:00Z", **measurements):
    return {"device_id": device_id, "device_time": time, "measurements": measurements or {"VRMS_R": 230}}
