"""The real services in virtual time, with a recording, for the tests of the core."""

from dataclasses import replace

from pipeline.config.file import parse_config
from pipeline.config.versions import register
from pipeline.errors import StageError
from pipeline.ledger.tally import read_tally
from pipeline.sql.sqlite import SqliteDatabase
from pipeline.times import SECOND_US, format_time, parse_time
from services.registry import load_stage
from simulator.clocks import VirtualClock
from simulator.local import LocalPipeline
from simulator.recording import MemoryRecording

START_US = parse_time("2026-03-12T10:00:00Z")


def packet(device="A", second=0, **values):
    time = format_time(START_US - 3600 * SECOND_US + second * SECOND_US)
    return {"device_id": device, "device_time": time, "measurements": values or {"IRMS_R": 12.6286}}


def failing(name, times=10**9, retryable=True, device="A"):
    stage, left = load_stage(name), [times]

    def apply(reading):
        if reading.device_id == device and left[0] > 0:
            left[0] -= 1
            raise StageError("PLANTED", "planted", retryable=retryable)
        return stage.apply(reading)

    return replace(stage, apply=apply)


class Bench(LocalPipeline):
    def __init__(self, *stand_ins, **config):
        self.db, self.recording = SqliteDatabase(None, START_US), MemoryRecording()
        settings = parse_config({"defaults": {"ct_ratio": 20}, **config})
        register(self.db, settings.metering, START_US)
        super().__init__(self.db, settings, VirtualClock(START_US), self.recording, stand_ins)

    def send(self, *packets):
        return self.accept(self.parse(packets))

    def wait(self, seconds):
        for _ in range(seconds):
            self.work()
            self.clock.skip_to(self.clock.now_us() + SECOND_US)
        self.work()

    def rows(self, sql):
        with self.db.read() as tx:
            return tx.query(sql)

    def tally(self):
        with self.db.read() as tx:
            return read_tally(tx)

    def messages(self, topic):
        return [line for line in self.recording.lines if line.get("topic") == topic]

    def events(self, topic):
        return [line["value"] for line in self.messages(topic)]
