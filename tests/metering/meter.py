"""A whole pipeline in virtual time, and short ways to feed it and to read its results."""

from datetime import UTC, datetime, timedelta

import orjson
from hypothesis import HealthCheck, Phase, settings

from cinga import tables
from pipeline.config.file import parse_config
from pipeline.config.versions import register
from pipeline.contracts.stages import MEASUREMENT_TABLES, SYNTHESIS_TABLES
from pipeline.ledger.requeue import requeue
from pipeline.sql.sqlite import SqliteDatabase
from pipeline.times import to_us
from services.window.report import read_windows
from simulator.clocks import VirtualClock
from simulator.local import LocalPipeline

START = datetime(2024, 5, 6, 10, tzinfo=UTC)
NOW = datetime(2026, 6, 1, tzinfo=UTC)


def examples(count):
    """Without shrinking, which gets nowhere with a seed and takes a minute."""
    phases, unchecked = [Phase.generate], list(HealthCheck)
    return settings(max_examples=count, derandomize=True, deadline=None, phases=phases, suppress_health_check=unchecked)


def at(seconds):
    return START + timedelta(seconds=seconds)


def packet(when, device_id="M", **measurements):
    """`when` is a datetime, or seconds from `START`."""
    moment = when if isinstance(when, datetime) else at(when)
    return {"device_id": device_id, "device_time": moment.isoformat(), "measurements": measurements}


def series(name, values, step_sec=60):
    return [packet(index * step_sec, **{name: value}) for index, value in enumerate(values)]


def phases(kind, *values, names="R S T"):
    return {f"{kind}_{phase}": value for phase, value in zip(names.split(), values, strict=True)}


def lines(*volts):
    return phases("VRMS", *volts, names="RS ST TR")


class Meter:
    """The keyword arguments are the `[defaults]` table."""

    def __init__(self, packets=(), db=None, now=NOW, stand_ins=(), **defaults):
        self.clock = VirtualClock(to_us(now))
        self.db = db or SqliteDatabase(None, self.clock.now_us())
        self._stand_ins = stand_ins
        self.restart(**defaults)
        self.send(packets)

    def restart(self, **defaults):
        config = parse_config({"defaults": defaults})
        register(self.db, config.metering, self.clock.now_us())
        self.pipeline = LocalPipeline(self.db, config, self.clock, stand_ins=self._stand_ins)

    def send(self, packets):
        if packets:
            self.pipeline.accept(self.pipeline.parse(packets))
        self.tally = self.pipeline.drain()
        assert not self.tally.permanent_failed, self.query("SELECT error_message FROM failed")

    def reprocess(self, part=slice(None)):
        stream_ids = [row[0] for row in self.query("SELECT stream_id FROM packets ORDER BY device_time_us, stream_id")]
        with self.db.write() as tx:
            requeue(tx, stream_ids[part])
        self.send(())

    def query(self, sql):
        with self.db.read() as tx:
            return tx.query(sql)

    def readings(self):
        """Each reading's measured and synthesized values, in order of arrival."""
        values = {}
        for table in (*MEASUREMENT_TABLES, *SYNTHESIS_TABLES):
            for stream_id, data in self.query(f"SELECT stream_id, data FROM {table}"):
                values.setdefault(stream_id, {}).update(orjson.loads(data))
        return [values[stream_id] for stream_id in sorted(values)]

    def windows(self, size="10m", **filters):
        with self.db.read() as tx:
            return list(read_windows(tx, self.clock.now_us(), size=size, **filters))

    def energy_wh(self, size="10m"):
        return sum(window["energy_wh"] or 0 for window in self.windows(size))

    def flags(self):
        return {flag for window in self.windows() for flag in window["flags"].split()}

    def alarms(self):
        """Rule, event type, and seconds from `START`."""
        with self.db.read() as tx:
            return [
                (
                    alarm["rule"],
                    alarm["event_type"],
                    (datetime.fromisoformat(alarm["device_time"]) - START).total_seconds(),
                )
                for alarm in tables.alarms(tx, tables.Selection())
            ]
