import json
import re
from pathlib import Path

import orjson

from cinga.journey.moments import moments_of
from cinga.journey.snapshots import snapshots_of
from cinga.journey.terminal import printable
from pipeline.contracts.example import EXAMPLE_PACKET
from pipeline.contracts.stages import STAGE_NAMES
from pipeline.ports import Slot
from tests.console.served import packet
from tests.waiting import eventually

EVENTS = [
    "ingest.accepted.v1",
    "stream.created.v1",
    "calibration.ready.v1",
    "raw.persisted.v1",
    "synth.ready.v1",
    "window.ready.v1",
    "rule.completed.v1",
    "observer.cleanup.completed.v1",
]


def fields(snapshot):
    return {(block["path"], each["name"]): each["value"] for block in snapshot["blocks"] for each in block["fields"]}


def events(run):
    return [moment["event"] for moment in run["moments"]]


def test_the_example_has_the_contracts_numbers(served):
    stream_id = served.complete(EXAMPLE_PACKET)
    text = served.command("trace", stream_id).stdout
    assert "IRMS_R 12.6286 -> 252.572 A" in text
    assert re.findall(r"\S+\.v1", text)[-1] == EVENTS[-1]
    [run] = json.loads(served.command("trace", stream_id, "--json").stdout)["runs"]
    assert [fields(each)["buffers.measurements", "IRMS_R"] for each in run["snapshots"]] == [12.6286] * 2 + [
        252.572
    ] * 4
    assert [fields(each).get(("buffers.synthesis", "IRMS_A")) for each in run["snapshots"]] == [None] * 4 + [
        248.582
    ] * 2


def test_the_buffers_shown_afterwards_are_those_that_redis_held(served):
    stream_id = served.act("example", hold=True)["stream_id"]
    held = []
    for stage in STAGE_NAMES:
        journey = served.journey_when(
            stream_id, lambda now, stage=stage: stage in (now["waits_for"] or "") and "held" in now["waits_for"]
        )
        assert len(journey["runs"][0]["snapshots"]) == len(held) + 1
        held.append(served.buffer("EXAMPLE"))
        served.act("release", stage=stage)
    [run] = served.journey_when(stream_id, lambda now: now["status"] == "completed")["runs"]
    assert events(run) == EVENTS
    assert [sorted(map(str, fields(each).values())) for each in run["snapshots"]] == [
        sorted(leaves(each)) for each in held
    ]


def leaves(value):
    return [leaf for each in value.values() for leaf in leaves(each)] if isinstance(value, dict) else [str(value)]


def test_a_failed_reading_has_its_cause_and_a_redrive_adds_a_run(served):
    served.act("inject", fault={"kind": "fail", "stage": "window", "retryable": False})
    stream_id = served.complete(packet("FAILING"))
    [failed] = served.get("failures")["failed"]
    assert (failed["stream_id"], failed["failed_stage"], failed["error_code"]) == (
        stream_id,
        "window",
        "INJECTED_FAULT",
    )
    assert "waits for a redrive" in served.command("trace", stream_id).stdout
    served.act("heal")
    assert served.act("redrive") == {"redriven": 1}
    first, second = served.journey_when(stream_id, lambda now: now["status"] == "completed")["runs"]
    assert events(first)[-3:] == ["window.failed.v1", "observer.escalated.v1", EVENTS[-1]]
    assert (first["status"], len(first["snapshots"]), second["status"]) == ("permanent_failed", 5, "completed")


def test_a_reading_that_stands_still_says_what_it_waits_for(served):
    served.act("inject", fault={"kind": "kill", "stage": "calibration", "for_sec": None})
    served.post([packet("STILL", f"2026-03-12T09:00:0{second}Z") for second in range(3)])
    last = served.readings()["accepted"]
    [still] = eventually(lambda: served.get("failures")["still"])
    assert still["stream_id"] == last - 2
    served.journey_when(last - 2, lambda now: now["waits_for"] == "Waits for calibration, which is down.")
    expected = f"Waits for reading {last - 2}, which holds the device's buffer, and for 1 more in the queue."
    assert expected in served.command("trace", last).stdout
    served.act("heal")
    served.journey_when(last, lambda now: now["status"] == "completed")


def test_an_unknown_stream_is_bad_input(served):
    result = served.command("trace", 999_999)
    assert result.returncode == 2
    assert "stream 999999 does not exist" in result.stderr


def test_events_are_told_in_the_order_in_which_they_happened():
    heard = [(event, "2026-03-12T09:00:00Z", 1, {}, None) for event in reversed(EVENTS[:3])]
    assert [moment.event for moment in moments_of(heard)] == EVENTS[:3]


def test_whatever_someones_own_service_may_send_can_be_shown():
    assert moments_of([(EVENTS[0], "2026-03-12T09:00:00Z", 1, {"retry_count": "one"}, None)])[0].text == ""
    buffer = json.loads((Path(__file__).parents[2] / "fixtures" / "buffers" / "6-window.json").read_text())
    deep = {"objects": json.loads('{"a":' * 800 + "1" + "}" * 800), "arrays": json.loads("[" * 250 + "]" * 250)}
    buffer["buffers"]["window"] |= {"samples": 10**30, **deep}
    assert f'"{10**30}"'.encode() in orjson.dumps(snapshots_of(Slot(None, json.dumps(buffer).encode()), {}))


def test_text_cannot_steer_the_terminal():
    assert printable("İzmir\x1b[2J\x9b\n") == "İzmir\\x1b[2J\\x9b\\n"
