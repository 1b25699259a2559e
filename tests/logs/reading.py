"""Reads a log from text, as the replay would."""

import json
from datetime import UTC

from simulator.logs.mapfile import load_map
from simulator.logs.reader import open_source


def open_log(folder, log, map_text=None, name="log.csv", zone=UTC):
    (folder / name).write_bytes(log if isinstance(log, bytes) else log.encode())
    if map_text is not None:
        (folder / "map.toml").write_text(map_text)
    return open_source(folder / name, load_map(None if map_text is None else folder / "map.toml"), lambda _: zone)


def packets(*arguments, **options):
    entries = list(open_log(*arguments, **options).entries())
    assert [entry.problem for entry in entries if entry.problem] == []
    return [json.loads(entry.packet) for entry in entries if entry.packet]


def problems(*arguments, **options):
    return {entry.line: entry.problem for entry in open_log(*arguments, **options).entries() if entry.problem}
