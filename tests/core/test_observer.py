import json
from dataclasses import replace

import pytest

from observer.lifecycle import Lifecycle
from pipeline.config.metering import Metering
from pipeline.config.versions import register
from pipeline.contracts.stages import STAGE_NAMES
from pipeline.ledger.requeue import redrive, requeue
from pipeline.ports import Message, Slot
from pipeline.times import SECOND_US, parse_time
from services.registry import load_stage
from tests.core.bench import START_US, Bench, failing, packet


def second_of(event):
    return (parse_time(event["meta"]["produced_at"]) - START_US) / SECOND_US


def currents(bench):
    return [json.loads(data)["IRMS_R"] for (data,) in bench.rows("SELECT data FROM measurements_current")]


def failing_but_for_good():
    window = load_stage("window")
    return replace(window, apply=lambda reading: window.apply(reading) if reading.device_id == "GOOD" else 1 / 0)


def swallow(bench, topics, stream_id=1):
    """Lose one stream's messages on these topics, until the list is emptied."""
    publish = bench.ports.bus.publish

    def lossy(messages):
        publish(
            [m for m in messages if m.topic not in topics or json.loads(m.value)["context"]["stream_id"] != stream_id]
        )

    bench.ports.bus.publish = lossy


@pytest.mark.parametrize("stage", STAGE_NAMES)
def test_three_retries_with_backoff_then_escalation_then_a_redrive(stage):
    bench = Bench(failing(stage, times=4))
    bench.send(packet())
    assert bench.drain().permanent_failed == 1
    retries = bench.messages(f"cinga.{stage.replace('_', '-')}.retry")
    assert [second_of(line["value"]) for line in retries] == [5, 20, 65]
    assert [line["headers"]["x-retry-count"] for line in retries] == ["1", "2", "3"]
    [escalated] = bench.events("cinga.observer.escalated")
    assert escalated["data"] == {"failed_stage": stage, "retry_count": 3, "max_retry": 3, "status": "permanent_failed"}
    logged = "SELECT failed_stage, retry_count, max_retry, error_code FROM event_log WHERE event LIKE '%escalated%'"
    assert bench.rows(logged) == [(stage, 3, 3, "MAX_RETRY_EXCEEDED")]
    assert bench.ports.buffers.device_ids() == []
    with bench.db.write() as tx:
        assert redrive(tx, [1]) == [1]
    assert bench.drain().completed == 1
    assert currents(bench) == [252.572]


def test_an_error_that_is_not_retryable_escalates_at_once_under_its_own_code():
    bench = Bench(failing("window", retryable=False))
    bench.send(packet())
    bench.drain()
    [escalated] = bench.events("cinga.observer.escalated")
    assert (escalated["error"]["error_code"], escalated["data"]["retry_count"], second_of(escalated)) == (
        "PLANTED",
        0,
        0,
    )


def test_the_budget_is_per_stage_and_a_failure_delivered_again_spends_none():
    bench = Bench(failing("stream", times=3), failing("rule", times=3))
    bench.send(packet())
    for _ in range(140):
        bench.wait(1)
        failures = bench.messages("cinga.stream.failed") + bench.messages("cinga.rule.failed")
        bench.ports.bus.publish([Message(line["topic"], b"A", json.dumps(line["value"]).encode()) for line in failures])
    assert bench.rows("SELECT terminal_status, retry_total FROM runs") == [("completed", 6)]


def test_silence_is_asked_again_at_growing_intervals_with_the_same_count():
    bench = Bench()
    swallow(bench, ["cinga.synth.ready", "cinga.synthesis.retry"])
    bench.send(packet())
    bench.wait(1000)
    requests = bench.events("cinga.synthesis.retry")
    assert [second_of(event) for event in requests] == [30, 90, 210, 450, 690, 930]
    assert {event["data"]["retry_count"] for event in requests} == {0}
    assert bench.tally().in_progress == 1


def test_more_failing_devices_than_the_cap_on_admission_hold_up_no_other():
    bench = Bench(failing_but_for_good(), ingest={"max_in_progress": 10})
    bench.send(*(packet(f"BAD{number}") for number in range(25)), packet("GOOD"))
    bench.wait(5)  # two sweeps of ingest, where the first ten would hold their places for 65 s
    assert bench.rows("SELECT device_id, terminal_status FROM runs") == [("GOOD", "completed")]
    assert bench.drain().permanent_failed == 25
    assert bench.rows("SELECT * FROM setbacks") == []


def test_runs_that_wait_for_a_retry_cost_the_others_nothing(monkeypatch):
    bench, looked_at, slot = Bench(failing_but_for_good()), set(), Lifecycle.retry
    bench.send(*(packet(f"BAD{number}") for number in range(20)))
    bench.work()

    def look(lifecycle):
        looked_at.add(lifecycle.run.device_id)
        return slot.__get__(lifecycle)

    monkeypatch.setattr(Lifecycle, "retry", property(look, slot.__set__))
    bench.send(packet("GOOD"))
    bench.work()
    assert (bench.tally().completed, looked_at) == (1, {"GOOD"})


def test_a_run_that_gets_no_answer_gives_up_its_place_when_it_is_asked_again():
    bench = Bench(ingest={"max_in_progress": 1})
    swallow(bench, ["cinga.synth.ready", "cinga.synthesis.retry"])
    bench.send(packet("A"), packet("B"))
    bench.wait(29)
    assert bench.tally().completed == 0
    bench.wait(4)
    assert bench.tally().completed == 1


def test_a_run_that_ingest_is_slow_to_announce_gets_the_whole_timeout():
    bench = Bench()
    bench.wait(1)
    swallow(bench, ["cinga.ingest.accepted"])
    bench.send(packet())
    assert bench.drain().completed == 1
    [request] = bench.events("cinga.stream.retry")
    assert second_of(request) >= 31


def test_timers_stand_still_while_the_stage_is_down():
    bench = Bench(ingest={"max_in_progress": 2})
    workers = list(bench._workers)
    del bench._workers[2]  # calibration
    bench.send(packet(), packet(second=1), packet("B"), packet("C"))
    bench.wait(900)
    assert bench.tally().in_progress == 2
    assert bench.messages("cinga.calibration.retry") == bench.messages("cinga.observer.buffer.replaced") == []
    bench._workers[:] = workers
    assert bench.drain().completed == 4


def test_a_stuck_stream_gives_way_after_420_s_and_completes_later():
    bench, lost = Bench(), ["cinga.synth.ready", "cinga.synthesis.retry"]
    swallow(bench, lost)
    bench.send(packet(), packet(second=1))
    bench.wait(419)
    lost.clear()
    assert bench.drain().completed == 2
    [replaced] = bench.events("cinga.observer.buffer.replaced")
    assert (second_of(replaced), replaced["context"]["stream_id"]) == (420, 2)
    assert (replaced["data"]["old_stream_id"], replaced["data"]["reason"]) == (1, "stuck_previous_stream")
    history = bench.rows("SELECT stream_id, terminal_status FROM runs ORDER BY trace_id")
    assert history == [(1, "replaced"), (2, "completed"), (1, "completed")]


@pytest.mark.parametrize("stage", STAGE_NAMES)
@pytest.mark.parametrize("damage", ["flushed", "deleted", "unreadable", "another stream's"])
def test_a_lost_buffer_is_rebuilt_under_the_runs_own_settings(stage, damage):
    bench = Bench(failing(stage, times=1))
    bench.send(packet())
    bench.work()
    register(bench.db, Metering({"ct_ratio": 99}), START_US)
    fence, buffer = bench.ports.buffers.slots["A"]
    bench.ports.buffers.slots["A"] = {
        "flushed": Slot(None, None),
        "deleted": Slot(fence, None),
        "unreadable": Slot(fence, buffer[:50]),
        "another stream's": Slot(fence, buffer.replace(b'_id":1', b'_id":7')),
    }[damage]
    bench.recording.lines.clear()
    bench.drain()
    replaced, restored, retry = bench.recording.lines[:3]
    assert (replaced["topic"], restored["service"]) == ("cinga.observer.buffer.replaced", "observer")
    assert (retry["headers"]["x-target-stage"], retry["headers"]["x-retry-count"]) == (stage, "1")
    assert restored["value"]["state_version"] == STAGE_NAMES.index(stage) + 1
    assert currents(bench) == [252.572]


def test_a_run_that_ends_while_its_stage_is_at_work_writes_no_row():
    raw_writer, ended = load_stage("raw_writer"), []

    def end_the_run_meanwhile(reading):
        if not ended:
            ended.append(reading.trace_id)
            with bench.db.write() as tx:
                tx.execute(
                    "UPDATE holders SET ending = ?",
                    '{"status":"permanent_failed","error_code":"X","stage":"rule","retry_count":0}',
                )
        return raw_writer.apply(reading)

    bench = Bench(replace(raw_writer, apply=end_the_run_meanwhile))
    bench.send(packet())
    bench.work()
    assert (len(ended), currents(bench), bench.messages("cinga.raw.persisted")) == (1, [], [])


def test_a_reading_that_is_requeued_in_mid_run_runs_once_more_under_the_new_settings():
    bench = Bench(failing("window", times=1))
    bench.send(packet())
    bench.work()
    register(bench.db, Metering({"ct_ratio": 10}), START_US)
    with bench.db.write() as tx:
        requeue(tx, [1])
    assert (bench.drain().completed, currents(bench)) == (1, [126.286])


def test_a_buffer_that_no_run_holds_is_deleted():
    bench = Bench()
    bench.ports.buffers.slots["STRAY"] = Slot(None, b"{}")
    bench.wait(31)
    assert bench.ports.buffers.device_ids() == []


@pytest.mark.parametrize("depth", [0, 251, 252, 253, 254, 600])
def test_event_data_that_a_trace_cannot_hold_does_not_stop_the_observer(depth):
    bench = Bench(failing("synthesis", times=2))
    bench.send(packet())
    bench.work()
    event = json.loads(json.dumps(bench.events("cinga.raw.persisted")[0]))
    event["data"]["own"] = json.loads("[" * depth + "]" * depth) if depth else 2**100
    bench.ports.bus.publish([Message("cinga.raw.persisted", b"A", json.dumps(event).encode())])
    assert bench.drain().completed == 1
    [(timeline,)] = bench.rows("SELECT timeline FROM traces")
    assert [entry[0] for entry in json.loads(timeline)].count("raw.persisted.v1") == 2


def test_a_stage_that_cannot_load_its_state_for_a_rebuild_is_asked_again():
    window, loads = load_stage("window"), []

    def load(tx, readings):
        loads.append(readings)
        return tx.query("SELECT no_such_column") if len(loads) == 2 else window.load(tx, readings)

    bench = Bench(replace(window, load=load), failing("rule", times=1))
    bench.send(packet())
    bench.work()
    bench.ports.buffers.slots.clear()
    assert (bench.drain().completed, len(bench.messages("cinga.window.retry"))) == (1, 1)
    assert bench.rows("SELECT count(*) FROM window_samples") == [(1,)]
