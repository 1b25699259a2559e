"""The buffer store on Redis."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.exceptions import NoScriptError
from redis.retry import Retry

from pipeline.contracts.buffer import buffer_key
from pipeline.errors import InputError, Outage
from pipeline.ports import Slot, Swap

_BUFFER = buffer_key("")
_FENCE = "device_run:"
_TIMEOUT_SEC = 4.0
_SCAN_KEYS = 5000
_SWAPS_PER_CALL = 200  # a larger command falls out of the processor's cache, and takes twice as long for each device
_MISSING = b"\0none"  # an argument cannot be nil, and an empty string is a value

# KEYS holds each device's fence and buffer. ARGV holds the mark of a missing key, then each device's old fence, old
# buffer, new fence and new buffer. The result lists the devices that were refused, counted from 0.
_SWAP = """
local KEYS, ARGV = KEYS, ARGV
local missing, stored = ARGV[1], redis.call('MGET', unpack(KEYS))
local sets, deletes, refused = {}, {}, {}
local function store(key, old, new)
  if new == old then return end
  if new == missing then
    deletes[#deletes + 1] = key
  else
    sets[#sets + 1] = key
    sets[#sets + 1] = new
  end
end
for at = 1, #KEYS, 2 do
  local fence, buffer = stored[at] or missing, stored[at + 1] or missing
  local new_fence, new_buffer = ARGV[2 * at + 2], ARGV[2 * at + 3]
  if fence == ARGV[2 * at] and buffer == ARGV[2 * at + 1] then
    store(KEYS[at], fence, new_fence)
    store(KEYS[at + 1], buffer, new_buffer)
  elseif fence ~= new_fence or buffer ~= new_buffer then
    refused[#refused + 1] = (at - 1) / 2
  end
end
if #sets > 0 then redis.call('MSET', unpack(sets)) end
if #deletes > 0 then redis.call('DEL', unpack(deletes)) end
return refused
"""
_SWAP_SHA = hashlib.sha1(_SWAP.encode()).hexdigest()


class _Packer:
    """redis-py's own passes each argument through Python three times before it hands them to hiredis."""

    def pack(self, command: str, *arguments: Any) -> list[bytes]:
        return [hiredis.pack_command((*command.split(), *arguments))]  # type: ignore[arg-type]


class RedisBuffers:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            # redis-py would take `/x` for database 0, and the start of a password with a bare / for the port.
            if parts.scheme != "unix" and not re.fullmatch(r"/?\d*", parts.path):
                raise ValueError(url)
            self._client: Any = redis.Redis.from_url(
                url,
                protocol=2,
                command_packer=_Packer(),
                socket_timeout=_TIMEOUT_SEC,
                socket_connect_timeout=_TIMEOUT_SEC,
                retry=Retry(NoBackoff(), 0),
            )
            self._client.connection_pool.make_connection()  # it checks the options' names, and does not connect
        except (TypeError, ValueError):
            # The error may quote a part of the password.
            raise InputError(
                "the Redis URL must look like redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DB], "
                "with only redis-py's options after a ?, and those for TLS only with rediss://"
            ) from None

    def read(self, device_ids: Sequence[str]) -> list[Slot]:
        if not device_ids:
            return []
        with _outages():
            values = self._client.execute_command("MGET", *_keys(device_ids))
        return list(map(Slot, values[::2], values[1::2]))

    def swap(self, swaps: Sequence[Swap]) -> list[bool]:
        applied = [True] * len(swaps)
        for first in range(0, len(swaps), _SWAPS_PER_CALL):
            for index in self._refused(swaps[first : first + _SWAPS_PER_CALL]):
                applied[first + index] = False
        return applied

    def device_ids(self) -> list[str]:
        with _outages():
            return [key.decode(errors="replace").removeprefix(_BUFFER) for key in self._scan(_BUFFER)]

    def ping(self) -> None:
        with _outages():
            self._client.ping()

    def flush(self) -> list[str]:
        """Delete every buffer and fence, and no other key. Returns the devices that had either."""
        with _outages():
            keys = self._scan(_BUFFER) + self._scan(_FENCE)
            for first in range(0, len(keys), _SCAN_KEYS):
                self._client.delete(*keys[first : first + _SCAN_KEYS])
        return sorted({key.decode(errors="replace").partition(":")[2] for key in keys})

    def close(self) -> None:
        self._client.close()

    def _refused(self, swaps: Sequence[Swap]) -> Any:
        keys = _keys([swap.device_id for swap in swaps])
        values = [_MISSING if value is None else value for _, old, new in swaps for value in old + new]
        with _outages():
            try:
                return self._client.execute_command("EVALSHA", _SWAP_SHA, len(keys), *keys, _MISSING, *values)
            except NoScriptError:
                return self._client.execute_command("EVAL", _SWAP, len(keys), *keys, _MISSING, *values)

    def _scan(self, prefix: str) -> list[bytes]:
        # SCAN may return a key twice.
        return list(dict.fromkeys(self._client.scan_iter(match=f"{prefix}*", count=_SCAN_KEYS)))


def _keys(device_ids: Sequence[str]) -> list[str]:
    return [prefix + device_id for device_id in device_ids for prefix in (_FENCE, _BUFFER)]


@contextmanager
def _outages() -> Iterator[None]:
    """No stored value can fail these commands, so any refusal is the server's state: LOADING, OOM, READONLY..."""
    try:
        yield
    except redis.RedisError as error:
        raise Outage(f"Redis: {error}") from error
