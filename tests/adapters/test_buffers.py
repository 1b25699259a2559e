"""The contract of `BufferStore`, on every implementation, and what Redis adds to it."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import redis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from infra.redis_server import RedisServer
from pipeline.buffers.memory import EMPTY, MemoryBuffers
from pipeline.buffers.redis import RedisBuffers
from pipeline.errors import InputError, Outage
from pipeline.ports import Slot, Swap
from tests.adapters.servers import Embedded, running, unique
from tests.waiting import eventually

HELD = Slot(b"run-1", b'{"state_version": 1}')
NEXT = Slot(b"run-1", b'{"state_version": 2}')

servers = pytest.mark.parametrize("server", ["fakeredis", "redis"], indirect=True)
real_redis = pytest.mark.parametrize("server", ["redis"], indirect=True)


@pytest.fixture(scope="module", params=["memory", "fakeredis", "redis"])
def server(request, tmp_path_factory):
    if request.param == "memory":
        yield None
        return
    if request.param == "redis" and not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    with running(
        RedisServer(tmp_path_factory.mktemp("redis")) if request.param == "redis" else Embedded("redis")
    ) as up:
        yield up


@pytest.fixture
def client(server):
    with redis.Redis.from_url(server.address) as connected:
        yield connected


@pytest.fixture
def store(server, request):
    if server:
        request.getfixturevalue("client").flushall()
    with closing(RedisBuffers(server.address) if server else MemoryBuffers()) as opened:
        yield opened


def test_nothing_asked_is_nothing_done(store):
    assert (store.read([]), store.swap([]), store.device_ids(), store.read(["a"])) == ([], [], [], [EMPTY])


def test_a_swap_needs_both_the_fence_and_the_buffer_to_match(store):
    assert store.swap([Swap(device, EMPTY, HELD) for device in "abcd"]) == [True] * 4
    olds = [HELD._replace(fence=b"run-0"), HELD, HELD._replace(buffer=b"{}"), EMPTY]
    applied = store.swap([Swap(device, old, NEXT) for device, old in zip("abcd", olds, strict=True)])
    assert applied == [False, True, False, False]
    assert store.read(list("abcd")) == [HELD, NEXT, HELD, HELD]


def test_a_repeated_swap_knows_its_own_write(store):
    assert [store.swap([Swap("a", EMPTY, HELD)]) for _ in range(2)] == [[True], [True]]


def test_deleting_a_buffer_leaves_its_fence(store):
    ended = Slot(b"run-1:ended", None)
    store.swap([Swap("a", EMPTY, HELD), Swap("ölçer:*", EMPTY, HELD)])
    assert store.swap([Swap("a", HELD, ended)]) == [True]
    assert store.read(["a"]) == [ended]
    assert store.device_ids() == ["ölçer:*"]


def test_a_batch_of_ten_thousand(store):
    devices = [f"device-{number}" for number in range(10_000)]
    slots = [Slot(b"run-1", device.encode() * 100) for device in devices]
    assert all(store.swap([Swap(device, EMPTY, slot) for device, slot in zip(devices, slots, strict=True)]))
    assert store.read(devices) == slots
    ending = [Swap(devices[n], slots[n] if n % 3 else HELD, Slot(b"ended", None)) for n in range(10_000)]
    assert store.swap(ending) == [n % 3 > 0 for n in range(10_000)]
    assert sorted(store.device_ids()) == sorted(devices[::3])


VALUES = st.sampled_from([b"", b"0", b"\r\n$-1\r\n", b"\xff\0", b"[0.12345678901234567]"])
STEPS = st.tuples(
    st.builds(Slot, st.none() | VALUES, st.none() | VALUES) | st.none(), st.builds(Slot, VALUES, st.none() | VALUES)
)


@settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
@given(st.lists(STEPS, max_size=8))
def test_any_bytes_are_compared_and_kept_exactly(store, steps):
    device, stored = unique("device"), EMPTY
    for guess, new in steps:
        old = guess or stored
        wins = stored in (old, new)
        assert store.swap([Swap(device, old, new)]) == [wins]
        stored = new if wins else stored
        assert store.read([device]) == [stored]


@servers
def test_racing_workers_lose_no_update(server, store):
    def add_fifty(_):
        with closing(RedisBuffers(server.address)) as own:
            for _ in range(50):
                while True:
                    [old] = own.read(["a"])
                    if own.swap([Swap("a", old, Slot(unique("run").encode(), (old.buffer or b"") + b"x"))]) == [True]:
                        break

    with ThreadPoolExecutor() as pool:
        list(pool.map(add_fifty, range(4)))
    assert store.read(["a"])[0].buffer == b"x" * 200


@servers
def test_the_keys_are_the_contracts_and_flush_spares_all_others(store, client):
    store.swap([Swap("a", EMPTY, HELD)])
    client.set("other", "kept")
    assert (client.get("device_run:a"), client.get("device_buffer:a")) == HELD
    store.flush()
    assert client.keys() == [b"other"]


@servers
def test_a_key_of_another_type_stops_no_neighbour(store, client):
    client.rpush("device_buffer:a", "item")
    assert store.read(["a"]) == [EMPTY]
    assert store.swap([Swap("a", EMPTY, HELD), Swap("b", EMPTY, HELD)]) == [True, True]
    assert store.read(["a", "b"]) == [HELD, HELD]


@servers
def test_a_killed_server_is_an_outage_until_it_is_back(server, store):
    store.swap([Swap("a", EMPTY, HELD)])
    server.kill()
    for call in (store.ping, store.device_ids, lambda: store.read(["a"]), lambda: store.swap([Swap("a", HELD, NEXT)])):
        with pytest.raises(Outage, match="Redis"):
            call()
    server.start()
    assert eventually(lambda: store.swap([Swap("a", HELD, NEXT), Swap("b", EMPTY, HELD)])) == [False, True]


@real_redis
@pytest.mark.parametrize("setting", ["maxmemory", "min-replicas-to-write"])
def test_a_server_that_takes_no_writes_is_an_outage(store, client, setting):
    client.config_set(setting, 1)
    try:
        with pytest.raises(Outage):
            store.swap([Swap("a", EMPTY, HELD)])
    finally:
        client.config_set(setting, 0)
    assert store.read(["a"]) == [EMPTY]


@real_redis
def test_a_password_is_used_and_never_shown(server, client):
    client.config_set("requirepass", "p@ss")
    try:
        RedisBuffers(server.address.replace("//", "//:p%40ss@")).ping()
        with pytest.raises(Outage, match="password") as refusal:
            RedisBuffers(server.address.replace("//", "//:hunter2@")).ping()
        assert "hunter2" not in str(refusal.value)
    finally:
        client.config_set("requirepass", "")


@pytest.mark.parametrize(
    "url",
    [
        "host:6379",
        "redis://:hunter2/x@host",
        "redis://:2/hunter2@host",
        "redis://host/x",
        "redis://:hunter2@host?ssl_ca_certs=ca.pem",
        "rediss://:hunter2@host?ssl_ca_cert=ca.pem",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(InputError, match="must look like") as refusal:
        RedisBuffers(url)
    assert "hunter2" not in str(refusal.value)
