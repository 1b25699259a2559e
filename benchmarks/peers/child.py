"""One process of a peer: `python -m benchmarks.peers.child PEER SERVICE COMMIT_INTERVAL_SEC`."""

import os
import signal
import sys
import threading
import warnings
from pathlib import Path

from cinga.deployment import Deployment
from cinga.runtime.signals import stop_on_signals
from pipeline.contracts.stages import STAGE_NAMES


def _stop_with_the_race() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def main(peer: str, service: str, commit_interval_sec: str) -> None:
    threading.Thread(target=_stop_with_the_race, daemon=True).start()
    folder, kafka, redis, db = (os.environ[f"CINGA_{name}"] for name in ("DATA_DIR", "KAFKA", "REDIS", "DB"))
    ports = Deployment(Path(folder), None, kafka, redis, db).open_ports()
    if peer == "floor":
        from benchmarks.peers.floor import play_tape

        play_tape(Path(folder), service, ports, stop_on_signals().is_set)
    else:
        with warnings.catch_warnings(record=True):  # one of its dependencies always warns of another
            from benchmarks.peers import quix

        if peer == "quix_idiomatic" and service in STAGE_NAMES:
            quix.run_idiomatic(service, ports, kafka)
        else:
            quix.run_tuned(service, ports, kafka, float(commit_interval_sec))


if __name__ == "__main__":
    main(*sys.argv[1:])
