"""`cinga heal`"""

import click

from cinga.commands.inject import describe
from cinga.deployment import Deployment
from cinga.injection import Injector
from cinga.options import with_deployment
from pipeline.errors import InputError


@click.command("heal")
@click.argument("fault", required=False)
@with_deployment
def command(deployment: Deployment, fault: str | None) -> None:
    """End every fault in the running pipeline, or only FAULT: its number, or its kind."""
    injector = Injector(deployment)
    if fault is None:
        healed = injector.heal()
    else:
        named = [each for each in injector.active() if fault.removeprefix("#") in (str(each.id), each.fault.kind)]
        if not named:
            raise InputError(f"no fault {fault!r} is on: `cinga inject` lists those that are")
        healed = [ended for each in named for ended in injector.heal(each.id)]
    for injection in healed:
        injection.held_until_us = 0
        click.echo(f"Healed {describe(injection)}")
    if not healed:
        click.echo("No fault was on.")
