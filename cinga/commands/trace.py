"""`cinga trace`"""

from contextlib import ExitStack, closing

import click
import orjson

from cinga.deployment import Deployment
from cinga.journey.history import read_journey
from cinga.journey.terminal import journey_view, screen
from cinga.journey.waits import Waits
from cinga.options import with_deployment


@click.command("trace")
@click.argument("stream_id", type=click.IntRange(0, 2**63 - 1))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@with_deployment
def command(deployment: Deployment, stream_id: int, as_json: bool) -> None:
    """Show one reading's history: every run and attempt, what each stage changed, and what it waits for."""
    deployment = deployment.attached()
    with ExitStack() as exits:
        buffers = exits.enter_context(closing(deployment.open_buffers())) if deployment.redis else None
        tx = exits.enter_context(exits.enter_context(closing(deployment.open_db())).read())
        journey = read_journey(tx, buffers, stream_id, Waits.read(tx, deployment))
    if as_json:
        click.echo(orjson.dumps(journey))
    else:
        screen().print(*journey_view(journey), sep="\n")
