"""Opens a file for replay with the reader that fits it."""

from collections.abc import Callable
from datetime import tzinfo
from pathlib import Path

from pipeline.errors import InputError
from simulator.logs.layout import MapNeeded
from simulator.logs.mapfile import LogMap
from simulator.logs.packets import PacketFile, looks_like_json
from simulator.logs.source import Source, open_text
from simulator.logs.table import TableLog

_HEAD_CHARS = 65_536
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def open_source(path: Path, log_map: LogMap, zone_of: Callable[[str], tzinfo]) -> Source:
    """`zone_of` gives a device's time zone, for times that have no offset in a log whose map names no zone."""
    try:
        if path.exists() and not path.is_file():
            raise InputError("not a regular file; a log is checked before it is sent, and so is read twice")
        with open_text(path, log_map.encoding) as file:
            head = file.read(_HEAD_CHARS)
        if not head.strip():
            raise InputError("the file is empty")
        if "\0" in head[:10]:
            raise InputError('not UTF-8 text; save it as CSV in UTF-8, or set encoding, such as "utf-16", in the map')
        if not (path.suffix.lower() in _JSON_SUFFIXES or looks_like_json(head)):
            return TableLog(path, log_map, zone_of)
        if log_map.model_fields_set - {"timezone"}:
            raise InputError("it holds packets, and of a map only timezone applies to those")
        return PacketFile(path, head)
    except MapNeeded as error:
        raise MapNeeded(f"{path}: {error}", error.starter) from None
    except (InputError, UnicodeError) as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
