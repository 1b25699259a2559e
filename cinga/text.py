"""The system hands over arguments, variables and paths as bytes, and SQL and JSON take only UTF-8."""

from pipeline.errors import InputError


def require_utf8(given: object, name: str) -> None:
    """`name` says where it came from. The text itself may be a secret, and is not shown."""
    try:
        str(given).encode()
    except UnicodeEncodeError:
        raise InputError(f"{name} is not UTF-8 text") from None
