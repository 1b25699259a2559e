import pytest
from prometheus_client.parser import text_string_to_metric_families

from cinga.console.metrics import metrics_text
from tests.console.served import packet
from tests.waiting import eventually


def metrics(served):
    families = text_string_to_metric_families(served.request("GET", "/metrics").text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_metrics_count_readings_and_name_no_device(served):
    served.complete(packet("METRICS-0"))
    before = metrics(served)
    packets = [packet(f"METRICS-{number}") for number in range(4)]
    served.complete([*packets, {"device_id": "BROKEN"}])
    rises = {
        ("cinga_readings_accepted_total",): 3,
        ("cinga_readings_duplicate_total",): 1,
        ("cinga_readings", "completed"): 3,
        ("cinga_readings", "rejected"): 1,
    }
    after = metrics(served)
    assert {key: after[key] - before[key] for key in rises} == rises
    assert all(name.startswith("cinga_") for name, *_ in after)
    assert not any("METRICS" in str(key) for key in after)
    assert after["cinga_service_workers", "rule"] == 1
    eventually(lambda: metrics(served)["cinga_service_done_total", "rule"] >= 4)


def test_metrics_say_that_the_database_is_away():
    assert [line for line in metrics_text(None).splitlines() if line[:1] != b"#"] == [b"cinga_database_up 0.0"]


def test_the_console_answers_and_says_so_while_kafka_is_away(served):
    served.act("inject", fault={"kind": "outage", "server": "kafka", "for_sec": None})
    served.post(packet("NO-KAFKA"))
    eventually(lambda: "Kafka" in (served.get("overview")["services"][0]["waits_for"] or ""))
    during = metrics(served)
    assert during["cinga_service_up", "ingest"] == 0
    assert ("cinga_service_backlog", "stream") not in during
    served.act("heal")
    served.journey_when(served.readings()["accepted"], lambda now: now["status"] == "completed")


def test_a_device_has_its_phases_windows_energy_and_alarms(served):
    """6 kW for two hours, a reading every 5 minutes, and one reading above 253 V."""
    served.complete(
        [
            packet(
                "PUMP",
                f"2026-03-12T{8 + step // 12:02}:{step % 12 * 5:02}:00Z",
                VRMS_R=260 if step == 3 else 229,
                VRMS_S=230,
                VRMS_T=231,
                P_TOT=6000,
                AE_TOT=1000 + 500 * step,
            )
            for step in range(25)
        ]
    )
    readings = served.get("device", id="PUMP")
    assert len(readings["points"]) == 25
    assert (readings["points"][-1]["VRMS_R"], readings["points"][-1]["VRMS_A"]) == (229, 230)
    assert [(each["rule"], each["event_type"]) for each in readings["alarms"]] == [
        ("over_voltage", "reset"),
        ("over_voltage", "triggered"),
    ]
    windows = {size: served.get("device", id="PUMP", size=size)["points"] for size in ("10m", "1h", "1d")}
    assert [each["energy_wh"] for each in windows["10m"][:12]] == pytest.approx([1000] * 12)
    assert [each["energy_wh"] for each in windows["1h"][:2]] == pytest.approx([6000] * 2)
    assert [(each["count"], each["energy_wh"], each["VRMS_S"]) for each in windows["1d"]] == [(25, 12_000, 230)]
    earlier = served.get("device", id="PUMP", until_us=readings["points"][3]["at_us"] - 1)
    assert (earlier["points"], earlier["alarms"]) == (readings["points"][:3], [])
    assert served.get("devices", find=" pum") == {"count": 1, "device_ids": ["PUMP"]}


def test_a_rejected_packet_is_listed_as_it_came(served):
    assert served.post(b'{"device_id": "HALF')[0] == 400
    assert served.get("failures")["rejects"][0]["packet"] == '{"device_id": "HALF'


def test_a_resent_packet_adds_no_reading(served):
    stream_id = served.complete(packet("RESENT"))
    before = served.readings()
    assert served.act("resend") == {"stream_id": stream_id, "answer": {"accepted": 0, "duplicate": 1, "rejected": []}}
    eventually(lambda: served.readings() == before | {"duplicates": before["duplicates"] + 1})
