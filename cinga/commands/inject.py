"""`cinga inject`"""

from typing import Any

import click

from cinga.deployment import Deployment
from cinga.injection import Injection, Injector
from cinga.injection.injector import ONLY_OURS
from cinga.options import Command, with_deployment
from pipeline.errors import InputError
from simulator.faults.base import MAX_SEC
from simulator.faults.registry import KINDS


def _device(written: str) -> int | str:
    """No device id is as short as a number in the fleet."""
    return int(written) if written.isdecimal() and len(written) < 7 else written


# Each is the key of the same name in a scenario's `[[faults]]`.
_AIMS: dict[str, tuple[Any, str, str]] = {
    "--stage --service service": (str, "NAME", "The stage or service that it strikes."),
    "--device device": (_device, "ID", "Only this device: its id, or its number in the fleet."),
    "--count count": (int, "N", "Fire this many times."),
    "--probability probability": (float, "P", "Take this share of the chances to fire."),
    "--at at_sec": (float, "SECONDS", "Begin this much later."),
    "--for for_sec": (float, "SECONDS", "End after this long."),
    "--delay delay_sec": (float, "SECONDS", "How long each firing delays."),
    "--after after": (str, "STEP", "The runner's step that it follows."),
    "--server server": (str, "NAME", "redis, kafka or database."),
    "--event event": (str, "NAME", "Only this event."),
    "--topic topic": (str, "NAME", "Where a poison message lands."),
    "--content content": (str, "KIND", "What the garbage, or the overwritten buffer, holds."),
    "--clock clock": (str, "KIND", "How a device's clock is wrong."),
}
_ENDLESS = {"hang": {"delay_sec": MAX_SEC}, "pause": {"delay_sec": MAX_SEC}, "offline": {"for_sec": MAX_SEC}}


def _aiming_options(command: Command) -> Command:
    for names, (kind, metavar, text) in reversed(_AIMS.items()):
        command = click.option(*names.split(), type=kind, metavar=metavar, help=text)(command)
    return command


@click.command("inject")
@click.argument("kind", metavar="[FAULT]", required=False)
@_aiming_options
@click.option("--until-healed", is_flag=True, help="For a fault that would end by itself.")
@click.option("--not-retryable", is_flag=True, help="For `fail`: the error escalates at once.")
@with_deployment
def command(deployment: Deployment, kind: str | None, until_healed: bool, not_retryable: bool, **aims: Any) -> None:
    """Start a fault in the running pipeline. With no FAULT, list the faults, and those that are on."""
    injector = Injector(deployment)
    if kind is None:
        click.echo(_catalogue())
        if active := injector.active():
            click.echo("\n".join(["\nOn now:", *(f"  {describe(each)}" for each in active)]))
        return
    if kind not in KINDS:
        click.echo(_catalogue(), err=True)
        raise InputError(f"there is no fault {kind!r}")
    written = {"kind": kind, **{key: value for key, value in aims.items() if value is not None}}
    written |= {"retryable": False} if not_retryable else {}
    written |= _ENDLESS.get(kind, {"for_sec": None}) if until_healed else {}
    try:
        injection = injector.start(written)
    except InputError as error:
        raise InputError(_in_options(kind, str(error))) from None
    click.echo(f"#{injection.id} {injection.text}: {injection.fault.sentence()}")
    if unreached := injector.out_of_reach(injection.fault):
        click.echo(f"It does not reach every worker of {', '.join(unreached)}: {ONLY_OURS}.", err=True)


def describe(injection: Injection) -> str:
    notes = [f"fired {injection.fired:,} time{'' if injection.fired == 1 else 's'}"]
    notes += ["holding"] if injection.holding else ["spent"] if injection.spent or injection.expired else []
    return f"#{injection.id} {injection.text} ({injection.error or ', '.join(notes)})"


def _catalogue() -> str:
    return "\n".join(["Faults:", *(f"  {name:<17} {KINDS[name].sentence()}" for name in sorted(KINDS))])


def _in_options(kind: str, mistake: str) -> str:
    """A mistake in a fault's table names its key, and here the user has typed an option."""
    options = {names.split()[-1]: names.split()[0] for names in _AIMS} | {"retryable": "--not-retryable"}
    key, _, problem = mistake.partition(": ")
    if key not in options:
        return mistake
    if problem.startswith("unknown key"):
        taken = ", ".join(options[name] for name in KINDS[kind].model_fields if name in options)
        return f"{kind} takes no {options[key]}; it takes {taken}"
    return f"{kind} needs {options[key]}" if problem == "Field required" else f"{options[key]}: {problem}"
