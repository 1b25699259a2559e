"""The supervisor's children start here: `python -m cinga.runtime.child NAME`."""

import os
import socket
import sys
import threading
from functools import partial
from pathlib import Path

from cinga.runtime.launch import Launch
from cinga.runtime.logs import log_as
from cinga.runtime.signals import stop_on_signals


def _exit_with_the_supervisor() -> None:
    os.read(0, 1)
    os._exit(0)


def _run_service(name: str, launch: Launch, stop: threading.Event) -> None:
    from cinga.injection.wrapping import Wrapping
    from cinga.runtime.host import Host
    from services.registry import load_stand_in

    deployment = launch.deployment()
    wrapping = Wrapping(name, deployment, launch.record, stop)
    stages = wrapping.stages([load_stand_in(Path(path)) for path in launch.stand_ins])
    listener = socket.socket(fileno=launch.ingest_descriptor) if name == "ingest" else None
    host = Host(name, wrapping.open_ports, wrapping.open_db, deployment.config, stages, stop)
    host.serve(listener, launch.running.token)


def _run_fleet(launch: Launch, stop: threading.Event) -> None:
    from cinga.injection.board import Board
    from cinga.injection.fleet import FaultyFleet
    from cinga.injection.traps import Traps
    from simulator.fleet.client import post_until_answered
    from simulator.fleet.poster import run_fleet

    board, url, token = Board(Path(launch.data_dir)), launch.running.ingest_url, launch.running.token
    post = partial(post_until_answered, url, stop=stop, token=token)
    fleet = FaultyFleet(launch.devices, launch.seed, launch.interval_sec, board, Traps(board, stop), post)
    run_fleet(fleet, url, stop, token)


def _run_console(launch: Launch, stop: threading.Event) -> None:
    from cinga.console.app import console_app
    from cinga.runtime.http import serve_app

    serve_app(console_app(launch.deployment()), socket.socket(fileno=launch.console_descriptor), stop)
    os._exit(0)  # a request may still be waiting for a server that is away


def main(name: str) -> None:
    threading.Thread(target=_exit_with_the_supervisor, daemon=True).start()
    stop = stop_on_signals()
    log_as(name)
    launch = Launch.received()
    if name == "fleet":
        _run_fleet(launch, stop)
    elif name == "console":
        _run_console(launch, stop)
    else:
        _run_service(name, launch, stop)


if __name__ == "__main__":
    main(sys.argv[1])
