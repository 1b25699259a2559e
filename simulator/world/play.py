"""Plays one scenario in virtual time."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pipeline.config.versions import register
from pipeline.sql.sqlite import SqliteDatabase
from pipeline.times import parse_time
from simulator.checkers.evidence import Evidence
from simulator.clocks import VirtualClock
from simulator.scenarios.director import Director
from simulator.scenarios.model import Scenario
from simulator.scenarios.traffic import plan_traffic
from simulator.world.scheduler import Task
from simulator.world.virtual import Runaway, VirtualWorld

START_US = parse_time("2026-03-12T00:10:00Z")  # the readings before it cross an hour's end and a day's


@contextmanager
def played(scenario: Scenario, keep_as: Path | None = None) -> Iterator[Evidence]:
    """The evidence can be read until the block ends. `keep_as` is a new file for a copy of the database."""
    with closing(SqliteDatabase(None, START_US)) as db:
        traffic = plan_traffic(scenario, START_US)
        register(db, traffic.metering, START_US)
        clock = VirtualClock(START_US)
        world = VirtualWorld(scenario, db, clock)
        director = Director(scenario, traffic, world, START_US)
        logging.disable(logging.WARNING)  # the timeline tells of each failure, in virtual time
        try:
            world.scheduler.run(Task(world.scheduler, director.conduct))
        except Runaway as runaway:
            world.errors.append(str(runaway))
            director.course.ended_us = clock.now_us()
        finally:
            logging.disable(logging.NOTSET)
        if keep_as:
            db.save_as(keep_as)
        with db.read() as tx:
            lines, left = world.recording.lines, world.servers.buffers.device_ids()
            firings = world.schedule.firings
            yield Evidence(scenario, traffic, director.course, firings, world.receipts, lines, tx, left, world.errors)
