import asyncio
import json

import pytest
from aiohttp.test_utils import TestClient, TestServer
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.errors import Outage
from pipeline.ledger.requeue import redrive
from services.ingest.http import Front
from services.ingest.intake import Request
from services.ingest.parsing import MAX_PACKETS
from tests.core.bench import Bench, failing, packet


def post(bench, body, json_lines=False):
    replies = []
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    bench.intake.requests.put(Request(body, json_lines, replies.append))
    bench.intake.step(0)
    return replies[0]


def spoiled(**changes):
    return json.dumps(packet("BAD") | changes)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (spoiled(measurements={"IRMS_R": float("nan")}), "IRMS_R"),
        (spoiled(measurements={"IRMS_R": float("inf")}), "IRMS_R"),
        (spoiled(measurements={"IRMS_R": 7}).replace("7}", "1e999}"), "IRMS_R"),
        (spoiled(measurements={"IRMS_R": 10**400}), "IRMS_R"),
        (spoiled(measurements={"IRMS_R": "12"}), "IRMS_R"),
        (spoiled(measurements={"IRMS_R": True}), "IRMS_R"),
        (spoiled(measurements={"IRMS_R": 1, "irms_r": 2}), "twice"),
        (spoiled(measurements={"STATUS": 2**32}), "STATUS"),
        (spoiled(measurements={"STATUS": 1.5}), "STATUS"),
        (spoiled(measurements={"raw_last": 1}), "raw_last"),
        (spoiled(measurements={"A\0": 1}), "name"),
        (spoiled(measurements={"IRMS_R": None}), "no value"),
        (spoiled(measurements={f"V{n}": 1 for n in range(257)}), "256"),
        pytest.param(spoiled(measurements={f"V{n}": "" for n in range(600)}), "256 variables", id="600 mistakes"),
        (spoiled(device_id=241408e4), "device_id"),
        (spoiled(device_id=" "), "device_id"),
        (spoiled(device_time="1970-01-01T00:00:07Z"), "never set"),
        (spoiled(device_time="0001-01-01T00:00:00+05:00"), "never set"),
        (spoiled(device_time="2026-03-12T10:10:01Z"), "future"),
        (spoiled(device_time="2026-03-12"), "device_time"),
        (spoiled(measurement={}), "measurement: unknown key"),
        ("7", "object"),
    ],
)
@pytest.mark.parametrize("json_lines", [False, True])
def test_a_bad_packet_is_refused_with_its_cause_and_kept_and_its_neighbours_go_on(text, cause, json_lines):
    bench = Bench()
    parts = [json.dumps(packet("A")), text, json.dumps(packet("B"))]
    status, body = post(bench, ("\n".join(parts) if json_lines else f"[{','.join(parts)}]").encode(), json_lines)
    assert (status, body["accepted"], [each["index"] for each in body["rejected"]]) == (202, 2, [1])
    [(reason, kept)] = bench.rows("SELECT reason, packet FROM rejects")
    assert cause in reason
    assert kept.decode() == text or not json_lines
    assert bench.drain().completed == 2


@pytest.mark.parametrize("body", [b"", b"[]", b'{"device_id":', b"\xff\xfe", b"[" * 100_000])
def test_a_body_without_a_packet_gets_400(body):
    status, reply = post(Bench(), body)
    assert (status, reply["accepted"], len(reply["rejected"])) == (400, 0, 1)


def test_a_body_that_cannot_be_read_gets_400():
    async def send():
        async with TestClient(TestServer(Front(submitted.append, lambda: True, None).app)) as client:
            response = await client.post("/ingest", data=b"not gzip", headers={"Content-Encoding": "gzip"})
            return response.status, await response.text()

    submitted = []
    status, text = asyncio.run(send())
    assert (status, "Content-Encoding" in text, submitted) == (400, True, [])


def test_too_many_packets_get_413_and_none_is_stored():
    bench = Bench()
    assert post(bench, [{}] * (MAX_PACKETS + 1)).status == 413
    assert bench.tally().rejected == 0


def test_a_resend_is_a_duplicate_however_it_is_spelled():
    bench = Bench()
    first = {"device_id": "ab", "device_time": "2026-03-12T09:00:00Z", "measurements": {"IRMS_R": 2, "P_R": 0.0}}
    again = {
        "device_id": " AB ",
        "device_time": "2026-03-12T12:00:00.0+03:00",
        "measurements": {"p_r": -0.0, "IRMS_R": 2.0},
    }
    other = first | {"measurements": {"IRMS_R": 2.5}}
    assert post(bench, first).body == {"accepted": 1, "duplicate": 0, "rejected": []}
    bench.drain()
    assert post(bench, [again, other, other]).body == {"accepted": 1, "duplicate": 2, "rejected": []}
    assert bench.drain().completed == 2
    assert [event["data"]["existing_stream_id"] for event in bench.events("cinga.observer.buffer.duplicate")] == [1, 2]
    assert not [line for line in bench.recording.lines if line.get("topic", "").endswith(".failed")]


def test_a_time_without_an_offset_is_in_the_devices_zone():
    bench = Bench(devices={"a": {"timezone": "Europe/Istanbul"}})
    post(bench, packet() | {"device_time": "2026-03-12 12:30:00"})
    bench.drain()
    assert bench.recording.lines[0]["value"]["device_time"] == "2026-03-12T09:30:00Z"


def test_a_full_backlog_gets_503_and_holds_up_no_other_device():
    bench = Bench(ingest={"max_waiting_per_device": 3})
    burst = [packet("A", second) for second in range(5)]
    assert post(bench, burst).status == 503
    assert post(bench, packet("B")).status == 202
    bench.drain()
    assert post(bench, burst).body == {"accepted": 2, "duplicate": 3, "rejected": []}
    assert bench.drain().completed == 6


def test_long_backlogs_together_leave_room_for_the_devices_that_keep_up():
    bench = Bench(ingest={"max_waiting": 100})
    assert post(bench, [packet(device, second) for second in range(50) for device in "ABCD"]).status == 503
    assert [post(bench, packet(f"OTHER{number}")).status for number in range(21)] == [202] * 20 + [503]


def test_admission_is_capped_and_takes_one_reading_of_a_device_at_a_time():
    bench = Bench(ingest={"max_in_progress": 2})
    bench.send(*(packet(device, second) for second in range(3) for device in "ABCDE"))
    assert bench.drain().completed == 15
    open_buffers = set()
    for line in bench.recording.lines:
        if line.get("service") == "ingest":
            assert line["buffer"] not in open_buffers
            open_buffers.add(line["buffer"])
            assert len(open_buffers) <= 2
        elif line.get("service") == "observer":
            open_buffers.remove(line["buffer"])


def test_a_redrive_is_taken_up_without_waiting_for_the_next_sweep():
    bench = Bench(failing("rule", times=1, retryable=False))
    bench.send(packet())
    assert bench.drain().permanent_failed == 1
    with bench.db.write() as tx:
        redrive(tx, [1])
    bench.clock.skip_to(bench.clock.now_us() + 200_000)
    bench.work()
    assert bench.tally().completed == 1


def test_a_database_outage_gets_503(monkeypatch):
    def away():
        raise Outage("planted")

    bench = Bench()
    monkeypatch.setattr(bench.db, "write", away)
    assert post(bench, packet()).status == 503


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner, max_size=3),
    max_leaves=6,
)
NAMES = st.sampled_from(["IRMS_R", "VRMS_R", "P_TOT", "S_TOT", "AE_TOT", "STATUS", "VRMS_A"]) | st.text(max_size=8)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text(max_size=8) | ANY_JSON, st.dictionaries(NAMES, st.floats(-2e15, 2e15) | ANY_JSON, max_size=4))
def test_whatever_is_sent_is_either_rejected_or_completed(device_id, values):
    bench = Bench()
    post(bench, [packet() | {"device_id": device_id}, packet() | {"measurements": values, "device_id": "other"}])
    tally = bench.drain()
    assert (tally.completed + tally.rejected, tally.permanent_failed) == (2, 0)
