import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pipeline.errors import WorkError
from pipeline.times import parse_time
from simulator.fleet.client import post_until_answered
from simulator.fleet.model import Fleet
from simulator.fleet.poster import Schedule, run_fleet


class Scripted(BaseHTTPRequestHandler):
    """Answers with the server's `script`, where None hangs up, and then with 202."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.script.pop(0) if self.server.script else 202
        self.server.seen.append((status, self.path, self.headers["Authorization"], body))
        if len(self.server.seen) >= self.server.enough:
            self.server.stop.set()
        if status:
            self.send_response(status)
            self.send_header("Retry-After", "7" if status == 429 else "0")
            self.end_headers()
            self.wfile.write(b'{"rejected": []}')

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.script, server.seen, server.enough, server.stop = [], [], 1000, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class Pauses(list):
    def wait(self, timeout):
        self.append(timeout)
        return False


def test_a_post_is_repeated_at_growing_intervals_until_answered(server):
    server.script, pauses = [None, *[503] * 9, 429, 400], Pauses()
    answer = post_until_answered(server.url, b"{}", pauses, token="secret")
    assert answer.status == 400
    assert {request[1:] for request in server.seen} == {("/ingest", "Bearer secret", b"{}")}
    assert pauses[0] <= 0.1 and 2.5 <= pauses[9] <= 5
    assert pauses[10] > 7


def test_a_stop_ends_the_resending(server):
    server.script, server.enough = [503] * 5, 1
    assert post_until_answered(server.url + "/ingest", b"{}", server.stop) is None


def test_the_fleet_skips_no_reading_across_an_outage(server):
    server.script, server.enough = [202, None, 503], 12
    fleet = Fleet(7, 1, interval_sec=0.02)
    acknowledged = run_fleet(fleet, server.url, server.stop)
    packets = [packet for status, *_, body in server.seen if status == 202 for packet in json.loads(body)]
    first_us = parse_time(packets[0]["device_time"])
    assert packets == fleet.packets([first_us + 20_000 * step for step in range(len(packets) // 7)])
    assert acknowledged == len(packets)


def test_a_refused_token_stops_the_fleet_with_the_reason(server):
    server.script = [401]
    with pytest.raises(WorkError, match="401"):
        run_fleet(Fleet(1, 1), server.url, server.stop)


@pytest.mark.parametrize("devices", [1, 25, 10_001])
def test_each_device_reports_once_an_interval_in_small_requests(devices):
    schedule = Schedule(Fleet(devices, 1))
    turns = range(schedule.first_turn(10_000_000), schedule.first_turn(12_000_000))
    groups = [range(devices)[schedule.devices(turn)] for turn in turns]
    assert [device for group in groups for device in group] == list(range(devices))
    assert max(map(len, groups)) <= 500
    assert len({schedule.time_us(turn) for turn in turns}) >= min(devices, 10)
