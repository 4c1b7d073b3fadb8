"""Limits, fairness, cancellation and eviction, against real servers."""

import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from support.programs import is_sanitized
from support.server import wait_until
from support.wire import read_stream, refusal

MIB = 1 << 20
TERABYTE = "float32[250000000000]"
# The only way to its last element is through all the others.
FAR_SEQUENTIAL = {"recipe": "i32[100000000000] uniform(0,1000) profile=tflite", "slice": "-1"}
# Keeps a client from buffering megabytes of each stream that it does not read.
NARROW_WINDOW = [("grpc.http2.bdp_probe", 0)]


def wait_for_level(server, name, level):
    wait_until(lambda: server.metrics()[f"tensorwell_{name}"] == level, f"{name} is {level}")


def wait_until_idle(server):
    for name in ("active_streams", "heavy_streams", "budget_used_bytes"):
        wait_for_level(server, name, 0)


def weights_request(stub, count):
    spec = {"dtype": "DTYPE_INT32", "shape": [10**7], "distribution": {"categorical": {}}}
    request = stub.wire.message("GenerateTensorRequest", spec=spec)
    request.spec.distribution.categorical.weights.extend([1.0] * count)
    return request


def test_default_limits_are_reported(stub):
    limits = stub.info().limits
    assert (limits.memory_budget_bytes, limits.max_streams) == (256 * MIB, 1024)
    assert (limits.max_request_bytes, limits.drain_timeout_seconds) == (64 * MIB, 10)


def test_request_that_can_never_fit_names_the_flag(start_server, connect):
    flags = "--max-work", "2e9", "--max-request-bytes", "1MiB", "--memory-budget", "1MiB"
    stub = connect(start_server(*flags))
    for action, flag in [
        (lambda: stub.fetch(recipe=TERABYTE), "--max-work"),
        (lambda: stub.digest(recipe="u32[1000000000] bits"), "--max-work"),
        (lambda: stub.fetch(**FAR_SEQUENTIAL), "--max-work"),
        (lambda: stub.fetch(weights_request(stub, 200_000)), "--max-request-bytes"),
        (lambda: stub.fetch(weights_request(stub, 100_000)), "--memory-budget"),
        (lambda: stub.fetch(recipe=f"i32[1] categorical([{'1,' * 100_000}1])"), "--memory-budget"),
        (lambda: stub.fetch(recipe="i64[1000000] permutation profile=torch"), "--memory-budget"),
    ]:
        code, message = refusal(action)
        assert code == "RESOURCE_EXHAUSTED"
        assert flag in message
    assert len(stub.fetch(recipe=TERABYTE, range={"first": 10**11, "count": MIB})) == 4 * MIB


@pytest.mark.parametrize("flag", ["--max-streams", "--max-heavy-streams", "--memory-budget"])
def test_overload_is_unavailable_until_it_passes(start_watched, connect, flag):
    server = start_watched(flag, "4MiB" if flag == "--memory-budget" else 1)
    stub = connect(server, options=NARROW_WINDOW)
    request = {
        "--max-streams": stub.wire.message("GenerateTensorRequest", recipe=TERABYTE),
        "--max-heavy-streams": stub.wire.message("GenerateTensorRequest", **FAR_SEQUENTIAL),
        "--memory-budget": weights_request(stub, 80_000),
    }[flag]
    for _ in range(2):
        holder = stub.generate(request)
        if flag == "--max-heavy-streams":
            wait_for_level(server, "heavy_streams", 1)
        else:
            next(holder)
        code, message = refusal(lambda: next(stub.generate(request)))
        assert code == "UNAVAILABLE"
        assert flag in message
        holder.cancel()
        wait_until_idle(server)


def test_calls_one_after_another_fit_in_one_stream(start_server, connect):
    stub = connect(start_server("--max-streams", 1))
    for size in [1, 100_000] * 50:
        assert len(stub.fetch(recipe=f"u8[{size}]")) == size


def test_small_requests_pass_endless_work_on_one_thread(start_watched, connect):
    server = start_watched("--threads", 1)
    stub = connect(server)
    endless = [
        stub.digest(recipe=TERABYTE, background=True),
        stub.digest(recipe="f64[10000000000] beta(0.01,0.01)", background=True),
        stub.generate(**FAR_SEQUENTIAL),
    ]
    wait_for_level(server, "active_streams", len(endless))
    for recipe in ["f32[1000]", "f32[1000000] normal", "f32[100000] uniform profile=torch"]:
        assert (
            hashlib.sha256(stub.fetch(recipe=recipe)).hexdigest()
            == stub.digest(recipe=recipe).sha256
        )
    assert all(call.cancel() for call in endless)
    wait_until_idle(server)


@pytest.mark.parametrize("fields", [{"recipe": TERABYTE}, FAR_SEQUENTIAL], ids=["pool", "heavy"])
def test_deadline_stops_the_work(start_watched, connect, fields):
    server = start_watched()
    stub = connect(server)
    stub.health()
    assert refusal(lambda: stub.digest(**fields, timeout=0.5))[0] == "DEADLINE_EXCEEDED"
    wait_until_idle(server)
    before = server.cpu_seconds()
    time.sleep(0.3)
    assert server.cpu_seconds() - before < 0.1


def test_unread_stream_is_evicted_and_can_be_resumed(start_watched, connect):
    server = start_watched("--stall-timeout", "200ms")
    stub = connect(server, options=NARROW_WINDOW)
    stream = stub.generate(recipe=TERABYTE)
    received = len(next(stream).data)
    wait_for_level(server, "evictions_total", 1)
    wait_until_idle(server)
    assert refusal(lambda: list(stream))[0] == "CANCELLED"
    assert (
        "--stall-timeout" in wait_until(lambda: server.logs("call"), "it is logged")[0]["message"]
    )
    (resumed,) = stub.generate(recipe=TERABYTE, range={"first": received // 4, "count": 4})
    assert resumed.byte_offset == received


def test_keepalive_finds_a_frozen_client(start_watched, attach_frozen_client):
    flags = "--keepalive-time", "1s", "--keepalive-timeout", "2s", "--stall-timeout", "1h"
    server = start_watched(*flags)
    attach_frozen_client(server)
    wait_until_idle(server)


@pytest.mark.slow
def test_client_may_ping_throughout_a_long_digest(start_server, connect):
    options = [("grpc.keepalive_time_ms", 1000), ("grpc.http2.max_pings_without_data", 0)]
    stub = connect(start_server("--threads", 1, "--stall-timeout", "100ms"), options=options)
    assert refusal(lambda: stub.digest(recipe=TERABYTE, timeout=6))[0] == "DEADLINE_EXCEEDED"


@pytest.mark.slow
def test_healthy_client_is_served_beside_200_unread_streams(start_watched, connect):
    server = start_watched("--stall-timeout", "1h")
    neglectful = connect(server, options=NARROW_WINDOW)
    unread = [neglectful.generate(recipe=TERABYTE, timeout=600) for _ in range(200)]
    wait_for_level(server, "active_streams", 200)

    healthy = connect(server)
    recipe = "f32[16777216]"
    assert (
        hashlib.sha256(healthy.fetch(recipe=recipe)).hexdigest()
        == healthy.digest(recipe=recipe).sha256
    )
    assert next(healthy.generate(weights_request(healthy, 1_000_000))).data
    assert all(stream.cancel() for stream in unread)
    wait_until_idle(server)


@pytest.mark.slow
@pytest.mark.parametrize("budget_mib", [256, 32])
def test_1000_streams_get_their_bytes_or_a_refusal_within_the_budget(
    start_watched, connect, server_program, budget_mib
):
    server = start_watched("--memory-budget", f"{budget_mib}MiB", "--stall-timeout", "1h")
    stubs = [connect(server, options=NARROW_WINDOW) for _ in range(20)]
    recipes = [f"u32[{MIB // 2}] bits seed={seed}" for seed in range(20)]
    digests = [stubs[0].digest(recipe=recipe).sha256 for recipe in recipes]
    streams = [stubs[i % 20].generate(recipe=recipes[i % 20], timeout=600) for i in range(1000)]

    def arrived():
        metrics = server.metrics()
        refused = 'tensorwell_calls_total{method="GenerateTensor",status="UNAVAILABLE"}'
        return metrics["tensorwell_active_streams"] + metrics.get(refused, 0) == 1000

    wait_until(arrived, "every stream is open or refused")

    def outcome(i):
        try:
            return hashlib.sha256(read_stream(streams[i])).hexdigest() == digests[i % 20]
        except grpc.RpcError as error:
            return error.code().name

    with ThreadPoolExecutor(8) as pool:
        outcomes = set(pool.map(outcome, range(1000)))
    assert outcomes == ({True} if budget_mib == 256 else {True, "UNAVAILABLE"})
    wait_until_idle(server)
    if not is_sanitized(server_program):
        assert server.peak_resident_bytes() < (budget_mib + 150) * MIB


@pytest.mark.slow
def test_thousands_of_cancellations_leak_nothing(start_watched, connect):
    server = start_watched()
    stub = connect(server, options=NARROW_WINDOW)
    large = weights_request(stub, 40_000).SerializeToString()

    def start_and_cancel(i):
        if i % 50 == 0:
            call = stub.generate(large)
        elif i % 50 == 1:
            call = stub.generate(**FAR_SEQUENTIAL)
        elif i % 5 == 2:
            call = stub.digest(recipe=TERABYTE, background=True)
        else:
            call = stub.generate(recipe=TERABYTE, chunk_bytes=1 << 16)
            for _ in range(i % 3):
                next(call)
        return call.cancel()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(start_and_cancel, range(3000)))
    wait_until_idle(server)
    assert len(stub.fetch(recipe="f32[1000000]")) == 4_000_000


@pytest.mark.slow
def test_memory_does_not_grow_with_the_tensor(start_server, connect, server_program):
    if is_sanitized(server_program):
        pytest.skip("AddressSanitizer keeps freed memory")
    server = start_server()
    stream = connect(server).generate(recipe=f"f32[{256 * MIB}]")
    assert sum(len(response.data) for response in stream) == 1024 * MIB
    assert server.peak_resident_bytes() < 100 * MIB
