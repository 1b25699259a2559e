"""`python -m benchmarks [PART [OPTIONS]]...`"""

import json
import signal
import traceback
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from benchmarks import commands, embedded, replay, scale
from benchmarks.peers import race
from benchmarks.report import Figures, say
from infra.server import InfraError

_DEFAULT_PARTS = ("embedded", "peers", "replay")


@click.group(chain=True, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
def main() -> None:
    """Without a part: embedded, peers and replay. The last line of output is JSON, with every figure."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop the servers, as on Ctrl-C


@main.result_callback()
@click.pass_context
def _finish(context: click.Context, parts: list[Figures]) -> None:
    parts = parts or [context.invoke(main.commands[name]) for name in _DEFAULT_PARTS]
    say(json.dumps({name: figure for part in parts for name, figure in part.items()}))
    if any(name.endswith("_failed") for part in parts for name in part):
        context.exit(1)


def _sparing_the_others(name: str, measure: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(measure)
    def call(**options: Any) -> Any:
        try:
            return measure(**options)
        except InfraError as error:
            say(f"{name}: skipped, since {error}")
            return {}
        except Exception as error:
            traceback.print_exc()
            say(f"{name}: failed: {error}")
            return {f"{name}_failed": str(error)}

    return call


for part in (embedded.command, race.command, replay.command, scale.command, commands.command):
    assert part.name and part.callback
    part.callback = _sparing_the_others(part.name, part.callback)
    main.add_command(part)

if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
