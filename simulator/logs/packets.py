"""Reads a file of packets: JSON Lines, a JSON array, or packets that each span several lines."""

import json
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from pipeline.errors import InputError
from simulator.logs.source import MAX_LINE_CHARS, Entry, numbered_lines, open_text, to_bytes

_DECODER = json.JSONDecoder()
_BETWEEN_PACKETS = re.compile(r"[\s,\[\]]*")
_ARRAY = re.compile(r"\s*\[\s*[{\]]")
_LONE_BRACKET = re.compile(r"(.*\n){0,2}\s*[{\[][ \t]*\n\s*[\"{]")


def looks_like_json(head: str) -> bool:
    return bool(re.match(r'\s*\{\s*"', head) or _ARRAY.match(head))


class PacketFile:
    """It only cuts the file into packets. Ingest judges them."""

    ignored_columns = ()

    def __init__(self, path: Path, head: str) -> None:
        self._path = path
        self._line_by_line = not (_ARRAY.match(head) or _LONE_BRACKET.match(head.lstrip()) or _spans_lines(head))
        if not self._line_by_line:
            try:
                deque(self.entries(), maxlen=0)  # past a syntax error, nothing shows where the next packet starts
            except InputError:
                if not _is_mostly_packet_lines(head):
                    raise
                self._line_by_line = True  # a damaged line near the top only looked like the start of a document

    def entries(self) -> Iterator[Entry]:
        return self._lines() if self._line_by_line else self._documents()

    def _lines(self) -> Iterator[Entry]:
        with open_text(self._path) as file:
            for number, line in numbered_lines(file):
                text = line.strip().lstrip("\ufeff")  # where files were joined
                if len(line) > MAX_LINE_CHARS:
                    yield Entry(number, text, problem=f"the line is longer than {MAX_LINE_CHARS:,} characters")
                else:
                    yield Entry(number, text, to_bytes(text) or None)

    def _documents(self) -> Iterator[Entry]:
        text, start, line = "", 0, 1
        with open_text(self._path) as file:
            while True:
                if len(text) - start < MAX_LINE_CHARS and (more := file.read(2 * MAX_LINE_CHARS)):
                    text, start = text[start:] + more, 0
                gap = _BETWEEN_PACKETS.match(text, start)
                if gap and gap[0]:
                    start, line = gap.end(), line + gap[0].count("\n")
                    continue
                if start == len(text):
                    return
                try:
                    end = _DECODER.raw_decode(text, start)[1]
                except json.JSONDecodeError as error:
                    line += text.count("\n", start, error.pos)
                    raise InputError(f"line {line}: not JSON: {error.msg}") from None
                except (ValueError, RecursionError):
                    raise InputError(f"line {line}: a number is too long, or the nesting too deep") from None
                packet = text[start:end]
                yield Entry(line, packet, to_bytes(packet))
                start, line = end, line + packet.count("\n")


def _is_mostly_packet_lines(head: str) -> bool:
    lines = [line.rstrip() for line in head.split("\n") if line.strip()]
    return 2 * sum(line.startswith("{") and line.endswith("}") for line in lines) >= len(lines)


def _spans_lines(head: str) -> bool:
    head = head.lstrip()
    try:
        return "\n" in head[: _DECODER.raw_decode(head)[1]]
    except (ValueError, RecursionError):
        return False
