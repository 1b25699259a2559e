import json
from contextlib import closing
from urllib.parse import urlsplit

import pytest
import redis

from tests.console.served import HOSTILE_ID, Served, packet

JSON = {"Content-Type": "application/json"}


def test_it_listens_on_loopback_and_forbids_outside_content(served):
    assert urlsplit(served.console).hostname == "127.0.0.1"
    page = served.request("GET", "/")
    assert page.status == 200
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]


@pytest.mark.parametrize("host", ["evil.example", "localhost.evil.example", "127.0.0.1.evil.example:80", ""])
@pytest.mark.parametrize("path", ["/", "/metrics", "/api/overview", "/static/main.js"])
def test_a_foreign_host_is_refused(served, host, path):
    assert served.request("GET", path, headers={"Host": host}).status == 403
    assert served.request("GET", path, headers={"Host": "localhost:9000"}).status == 200


def test_only_its_own_page_can_act(served):
    before = served.readings()["accepted"]
    for origin in ("http://evil.example", "null", "http://127.0.0.1:1"):
        assert served.request("POST", "/api/example", "{}", {**JSON, "Origin": origin}).status == 403
    assert served.request("POST", "/api/example", "{}", {"Content-Type": "text/plain"}).status == 415
    assert served.request("GET", "/api/example").status == 405
    own = served.request("POST", "/api/example", "{}", {**JSON, "Origin": served.console})
    assert json.loads(own.text) == {"stream_id": before + 1}


def test_a_button_does_not_touch_an_outside_server(served, tmp_path):
    served.complete(packet("OUTSIDE"))
    with closing(redis.Redis.from_url(served.redis)) as client, Served(tmp_path, "--redis", served.redis) as guest:
        assert "--allow-outside-faults" in guest.act("inject", fault={"kind": "redis-flush"})["error"]
        assert client.exists("device_run:OUTSIDE")


def test_only_the_static_folder_is_served(served):
    assert served.request("GET", "/static/../app.py").status in (403, 404)


@pytest.mark.parametrize(
    ("method", "path", "body", "cause"),
    [
        ("GET", "/api/journey?stream_id=abc", None, "integer"),
        ("GET", f"/api/journey?stream_id={2**63}", None, "less than"),
        ("GET", "/api/journey?stream_id=999999", None, "does not exist"),
        ("GET", "/api/device?id=NOBODY", None, "NOBODY"),
        ("GET", "/api/device?id=%00", None, "control character"),
        ("GET", "/api/device?id=A&size=2h", None, "10m"),
        ("POST", "/api/redrive", "{", "JSON"),
        ("POST", "/api/redrive", '{"stream": 1}', "stream: unknown key"),
        ("POST", "/api/inject", '{"fault": {"kind": "fail", "stage": "nowhere"}}', "synthesis"),
    ],
)
def test_bad_input_gets_its_cause(served, method, path, body, cause):
    reply = served.request(method, path, body, JSON)
    assert reply.status == 400
    assert cause in json.loads(reply.text)["error"]


def test_a_hostile_id_is_only_text_to_the_search_and_the_terminal(served):
    served.complete(packet("HARMLESS"))
    stream_id = served.complete(packet(HOSTILE_ID))
    assert served.get("devices", find="%")["device_ids"] == [HOSTILE_ID]
    assert served.get("devices", find="' OR ''='")["device_ids"] == []
    assert HOSTILE_ID in served.command("trace", stream_id).stdout
