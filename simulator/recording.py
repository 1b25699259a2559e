"""`--record`: one JSON line for each message published and each buffer write that succeeded."""

import fcntl
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import orjson

from pipeline.contracts.buffer import buffer_key
from pipeline.errors import InputError, Outage
from pipeline.ports import BufferStore, Bus, Message, Ports, Slot, Swap
from simulator.passing import PassingBuffers, PassingBus

Line = dict[str, Any]


class Recording(Protocol):
    def turn(self) -> AbstractContextManager[list[Line]]:
        """Lines added to the list are recorded when the block ends, and no other service's come in between."""


class MemoryRecording:
    def __init__(self) -> None:
        self.lines: list[Line] = []

    def turn(self) -> AbstractContextManager[list[Line]]:
        return nullcontext(self.lines)


class FileRecording:
    """Several processes may append to one file."""

    def __init__(self, path: Path, *, fresh: bool) -> None:
        try:
            self._file = path.open("ab", buffering=0)
            if fresh and path.is_file():
                self._file.truncate(0)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None

    @contextmanager
    def turn(self) -> Iterator[list[Line]]:
        lines: list[Line] = []
        fcntl.flock(self._file, fcntl.LOCK_EX)
        try:
            yield lines
            self._write(b"".join(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE) for line in lines))
        finally:
            fcntl.flock(self._file, fcntl.LOCK_UN)

    def _write(self, text: bytes) -> None:
        try:
            self._file.write(text)
        except OSError as error:  # a full disk: the work waits, as it does when the database has no room
            raise Outage(f"the recording {self._file.name}: {error.strerror}") from None

    def close(self) -> None:
        self._file.close()


def _json_or_text(value: bytes) -> Any:
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError:
        return value.decode(errors="replace")


def message_line(message: Message) -> Line:
    return {
        "topic": message.topic,
        "key": None if message.key is None else message.key.decode(errors="replace"),
        "headers": dict(message.headers),
        "value": _json_or_text(message.value),
    }


def buffer_line(device_id: str, service: str, slot: Slot) -> Line:
    return {
        "buffer": buffer_key(device_id),
        "service": service,
        "fence": None if slot.fence is None else slot.fence.decode(errors="replace"),
        "value": None if slot.buffer is None else _json_or_text(slot.buffer),
    }


class RecordedBus(PassingBus):
    def __init__(self, bus: Bus, recording: Recording) -> None:
        super().__init__(bus)
        self._recording = recording

    def publish(self, messages: Sequence[Message]) -> None:
        # Recorded first, or its consumer could get into the file ahead of it.
        with self._recording.turn() as lines:
            lines += map(message_line, messages)
        self._bus.publish(messages)


class RecordedBuffers(PassingBuffers):
    def __init__(self, buffers: BufferStore, recording: Recording, service: str) -> None:
        super().__init__(buffers)
        self._recording = recording
        self._service = service

    def swap(self, swaps: Sequence[Swap]) -> list[bool]:
        with self._recording.turn() as lines:
            applied = self._buffers.swap(swaps)
            for (device_id, old, new), swapped in zip(swaps, applied, strict=True):
                if swapped and old.buffer != new.buffer:
                    lines.append(buffer_line(device_id, self._service, new))
        return applied


def recorded(ports: Ports, recording: Recording | None, service: str) -> Ports:
    if recording is None:
        return ports
    buffers = RecordedBuffers(ports.buffers, recording, service)
    return replace(ports, bus=RecordedBus(ports.bus, recording), buffers=buffers)
