"""Makes a lost buffer again by folding the stages' own functions over the stored packet."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.config.versions import ConfigVersions
from pipeline.contracts.buffer import decode_buffer
from pipeline.contracts.stages import POSITION
from pipeline.errors import Outage
from pipeline.guard import Guard
from pipeline.ledger.admission import first_buffers
from pipeline.ledger.holders import holders_of
from pipeline.ports import Ports
from pipeline.runs import Run
from pipeline.stage import Reading, Stage


@dataclass
class Rebuilder:
    ports: Ports
    stages: Sequence[Stage]

    def __post_init__(self) -> None:
        self._configs = ConfigVersions(self.ports.db)
        self._guards = {stage.name: Guard(stage.name) for stage in self.stages}

    def rebuild(self, versions: dict[Run, int]) -> dict[Run, bytes]:
        """For each run that is still open, its buffer at the version asked for.

        If a stage's function fails, the buffer stops short, and that stage is the one to ask.
        """
        now_us = self.ports.clock.now_us()
        settings = {run: self._configs.of(run) for run in versions}
        rebuilt = {}
        with self.ports.db.read() as tx:
            holders = holders_of(tx, {run.device_id: None for run in versions})
            runs = [holder.run for holder in holders if holder.run in versions and holder.ending is None]
            buffers = first_buffers(tx, runs)
        for run in runs:
            buffer = buffers[run.stream_id]
            for stage in self.stages:
                parsed = decode_buffer(buffer)
                if POSITION[stage.name] == parsed.state_version < versions[run]:
                    reading = Reading(parsed, run.trace_id, run.stream_id, settings[run], now_us)
                    buffer = self._advance(stage, buffer, reading)
            rebuilt[run] = buffer
        return rebuilt

    def _advance(self, stage: Stage, buffer: bytes, reading: Reading) -> bytes:
        try:
            if stage.load is not None:
                with self.ports.db.read() as tx:  # its own, since PostgreSQL ends a transaction at its first error
                    [reading.state] = stage.load(tx, [reading])
            return self._guards[stage.name].advance(buffer, stage.apply(reading), reading.now_us, 0)
        except Outage:
            raise
        except Exception:
            return buffer
