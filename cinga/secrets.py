"""Keeps passwords out of `ps` and out of what is printed."""

import os
import re
import sys

_VARIABLES = {"--db": "CINGA_DB", "--redis": "CINGA_REDIS", "--token": "CINGA_TOKEN"}
_PASSWORD = re.compile(r"(?<=://)([^:/@]*:).*(?=@)|(password=)('[^']*'|[^&\s]*)", re.IGNORECASE)


def redact(url: str) -> str:
    return _PASSWORD.sub(lambda match: f"{match[1] or match[2]}***", url)


def hide_secret_arguments(arguments: list[str]) -> None:
    """If an option holds a secret, start again in this same process with that option in the environment."""
    kept, moved = [], {}
    rest = list(arguments)
    while rest:
        argument = rest.pop(0)
        option, equals, value = argument.partition("=")
        if not equals and rest:
            value = rest[0]
        if option in _VARIABLES and value and (option == "--token" or redact(value) != value):
            moved[_VARIABLES[option]] = value if equals else rest.pop(0)
        else:
            kept.append(argument)
    if moved:
        os.execve(sys.executable, [sys.executable, "-P", "-m", "cinga", *kept], os.environ | moved)
