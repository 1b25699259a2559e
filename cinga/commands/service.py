"""`cinga service`"""

from contextlib import closing
from pathlib import Path

import click

from cinga.deployment import Deployment, reachable
from cinga.options import listen_options, partitions_option, stage_option, with_deployment
from cinga.runtime.host import Host
from cinga.runtime.listening import listen
from cinga.runtime.logs import log_as
from cinga.runtime.signals import stop_on_signals
from cinga.settings import apply_settings
from pipeline.contracts.stages import SERVICE_NAMES
from services.registry import load_stand_in


@click.command("service")
@click.argument("name", type=click.Choice(SERVICE_NAMES))
@listen_options
@partitions_option
@stage_option
@with_deployment
def command(
    deployment: Deployment, name: str, host: str, port: int, token: str | None, partitions: int, stand_ins: list[Path]
) -> None:
    """Run one worker of one service, until SIGINT or SIGTERM.

    Servers that no option names are those of the pipeline running on the data folder. Ingest is the service that
    stores the metering settings of --config; the others read them from the database.
    """
    deployment, stop = deployment.attached(), stop_on_signals()
    config, stages = deployment.config, [load_stand_in(path) for path in stand_ins]
    listener = listen(host, port, "--port", token) if name == "ingest" else None
    with reachable():
        deployment.check_servers(partitions)
        with closing(deployment.open_db(create=True)) as db:
            if name == "ingest":
                apply_settings(deployment, db)
    log_as(name)
    Host(name, deployment.open_ports, deployment.open_db, config, stages, stop).serve(listener, token)
