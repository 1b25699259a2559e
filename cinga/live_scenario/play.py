"""Plays one scenario on real processes, and gathers the evidence."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import orjson

from cinga.data_folder import locked
from cinga.deployment import Deployment
from cinga.live_scenario.outside import borrowed, copy_into_folder
from cinga.live_scenario.theatre import LiveTheatre
from cinga.runtime.logs import crashes_in
from cinga.runtime.pipeline import ProcessPipeline, RunOptions
from pipeline.config.versions import register
from pipeline.times import SECOND_US, seconds_to_us
from simulator.checkers.evidence import Evidence
from simulator.faults.acts import Act
from simulator.faults.base import Fault
from simulator.recording import Line
from simulator.scenarios.director import Director
from simulator.scenarios.folder import RECORDING, prepare_folder
from simulator.scenarios.model import Scenario
from simulator.scenarios.traffic import plan_traffic

# For a busy machine, and for Kafka, which takes a session of 10 s to miss a worker.
_PROMPT_SEC = 15
_RECOVERY_SEC = 30


class Performance:
    def __init__(self, scenario: Scenario, pipeline: ProcessPipeline, theatre: LiveTheatre) -> None:
        self.pipeline = pipeline
        self.theatre = theatre
        self._scenario = scenario
        start_us = theatre.ports.clock.now_us()
        self._traffic = plan_traffic(scenario, start_us)
        register(pipeline.db, self._traffic.metering, start_us)
        theatre.raise_curtain(start_us)
        self.director = Director(scenario, self._traffic, theatre, start_us)

    @contextmanager
    def evidence(self) -> Iterator[Evidence]:
        """Stops the services. The evidence can be read until the block ends."""
        pipeline, theatre, scenario = self.pipeline, self.theatre, self._scenario
        pipeline.stop_services()
        firings = [
            firing._replace(fault=theatre.positions[firing.fault])
            for firing in theatre.board.firings()
            if firing.fault in theatre.positions
        ]
        with pipeline.db.read() as tx:
            if pipeline.deployment.db:
                copy_into_folder(tx, pipeline.deployment)
            yield Evidence(
                replace(scenario, faults=tuple(map(self._as_it_lasted, scenario.faults))),
                self._traffic,
                self.director.course,
                firings,
                theatre.devices.receipts,
                read_recording(pipeline.deployment.data_dir / RECORDING),
                tx,
                theatre.ports.buffers.device_ids(),
                crashes_in(pipeline.log_path),
                live=True,
                prompt_sec=_PROMPT_SEC,
                recovery_sec=_RECOVERY_SEC + theatre.board.look().slip_us / SECOND_US,
            )

    def _as_it_lasted(self, fault: Fault) -> Fault:
        if not isinstance(fault, Act) or not fault.hold_sec:
            return fault
        reached_us = self.theatre.reached_us
        lasted_us = reached_us[seconds_to_us(fault.at_sec + fault.hold_sec)] - reached_us[seconds_to_us(fault.at_sec)]
        return fault.model_copy(update={"for_sec": round(lasted_us / SECOND_US, 3)})


@contextmanager
def staged(scenario: Scenario, deployment: Deployment) -> Iterator[Performance]:
    """The scenario's times are taken as they are: see `shortened`."""
    with locked(deployment.data_dir):
        prepare_folder(deployment.data_dir, scenario)
    config = scenario.config.model_copy(update={"kafka": deployment.config.kafka})
    options = RunOptions(workers=scenario.workers if deployment.kafka else 1, record=deployment.data_dir / RECORDING)
    with (
        borrowed(replace(deployment, config_source=config)) as lent,
        ProcessPipeline(lent, options) as pipeline,
        closing(LiveTheatre(scenario, pipeline)) as theatre,
    ):
        yield Performance(scenario, pipeline, theatre)


@contextmanager
def played_live(scenario: Scenario, deployment: Deployment) -> Iterator[Evidence]:
    with staged(scenario, deployment) as performance:
        performance.director.conduct()
        with performance.evidence() as evidence:
            yield evidence


def read_recording(path: Path) -> list[Line]:
    """A process that is killed while it writes can leave the start of a line, which the next line then follows."""
    lines = []
    with path.open("rb") as file:
        for text in file:
            if text.endswith(b"\n"):
                lines.append(orjson.loads(text[max(text.rfind(b'{"topic":'), text.rfind(b'{"buffer":')) :]))
    return lines
