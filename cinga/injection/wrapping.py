"""Lays the faults around one service, in its own process."""

import threading
from collections.abc import Sequence
from pathlib import Path

from cinga.deployment import Deployment
from cinga.injection.board import Board
from cinga.injection.links import link, linked, sever_while_cut
from cinga.injection.traps import Traps
from pipeline.ports import Database, Ports
from pipeline.stage import Stage
from simulator.faults.wrappers import faulty_ports, faulty_stages
from simulator.recording import FileRecording


class Wrapping:
    def __init__(self, service: str, deployment: Deployment, record: str | None, stop: threading.Event) -> None:
        self._service = service
        self._deployment = deployment
        self._record = record
        self._stop = stop
        self._board = Board(deployment.data_dir)
        threading.Thread(target=sever_while_cut, args=(self._board, stop), daemon=True).start()

    def open_ports(self) -> Ports:
        recording = FileRecording(Path(self._record), fresh=False) if self._record else None
        ports, traps = linked(self._deployment.open_ports(), self._board), self._traps()
        return faulty_ports(ports, recording, self._service, traps, traps)

    def open_db(self) -> Database:
        """For the heartbeat, which is no step of the work and springs no trap."""
        db: Database = link(self._deployment.open_db(), "database", self._board)
        return db

    def stages(self, stand_ins: Sequence[Stage]) -> Sequence[Stage]:
        return faulty_stages(self._service, self._traps(), stand_ins)

    def _traps(self) -> Traps:
        return Traps(self._board, self._stop, recorded=bool(self._record))
