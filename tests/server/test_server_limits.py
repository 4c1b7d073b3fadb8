"""Limits, fairness, cancellation and eviction, against real servers."""

import hashlib
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from support.loads import (
    FAR_SEQUENTIAL,
    MIB,
    NARROW_WINDOW,
    TERABYTE,
    delimited,
    refusals,
    wait_for_level,
    wait_until_idle,
    weights_request,
)
from support.programs import is_sanitized
from support.server import wait_until
from support.wire import read_stream, refusal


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
    wait_for_level(server, refusals(flag[2:]), 2)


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
    code, message = refusal(lambda: list(stream))
    assert (code, "--stall-timeout" in message) == ("CANCELLED", True)
    (call,) = wait_until(lambda: server.logs("call"), "it is logged")
    assert (call["message"], "127.0.0.1" in call["peer"]) == (message, True)
    (resumed,) = stub.generate(recipe=TERABYTE, range={"first": received // 4, "count": 4})
    assert resumed.byte_offset == received


def test_keepalive_finds_a_frozen_client(start_watched, attach_frozen_client):
    flags = "--keepalive-time", "50ms", "--keepalive-timeout", "2s", "--stall-timeout", "1h"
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


def test_slice_of_millions_of_axes_is_refused_without_growing(
    start_server, connect, server_program
):
    server = start_server()
    code, _ = refusal(lambda: connect(server).fetch(recipe="f32[2]", slice=":," * 5_000_000))
    assert code == "INVALID_ARGUMENT"
    assert is_sanitized(server_program) or server.peak_resident_bytes() < 100 * MIB


@pytest.mark.parametrize("method", ["fetch", "fetch_batch"])
def test_millions_of_empty_messages_are_refused_unparsed(stub, method):
    field = {"fetch": 6, "fetch_batch": 2}[method]  # parameter_tensors
    code, message = refusal(lambda: getattr(stub, method)(delimited(field, b"") * 2_000_000))
    assert (code, "fields" in message) == ("INVALID_ARGUMENT", True)


@pytest.mark.slow
def test_failed_allocation_fails_only_its_call(start_watched, connect, server_program):
    if is_sanitized(server_program):
        pytest.skip("AddressSanitizer keeps freed memory")
    server = start_watched("--memory-budget", "8GiB")
    stub = connect(server, options=NARROW_WINDOW)
    bystander = stub.generate(recipe="u8[20000000]")
    first = next(bystander)
    data = int(Path(f"/proc/{server.pid}/status").read_text().split("VmData:")[1].split()[0]) << 10
    resource.prlimit(server.pid, resource.RLIMIT_DATA, (data + 256 * MIB,) * 2)
    table = {"recipe": "i32[100000000] permutation profile=torch"}
    for action in (
        lambda: stub.fetch(**table),
        lambda: stub.digest(**table),
        lambda: stub.fetch_batch(tensors=[{"recipe": "f32[4]"}, table]),
    ):
        code, message = refusal(action)
        assert (code, "out of memory" in message) == ("UNAVAILABLE", True)
    assert len(read_stream([first, *bystander])) == 20000000
    wait_until_idle(server)


@pytest.mark.slow
def test_largest_requests_at_once_stay_within_the_stated_bound(
    start_watched, connect, server_program
):
    server = start_watched()
    stubs = [connect(server) for _ in range(16)]
    request = weights_request(stubs[0], 8_000_000)
    request.range.count = 4
    payload = request.SerializeToString()

    def outcome(stub):
        try:
            return len(stub.fetch(payload))
        except grpc.RpcError as error:
            return error.code().name

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(outcome, stubs)) <= {16, "UNAVAILABLE"}
    wait_until_idle(server)
    assert outcome(stubs[0]) == 16
    assert is_sanitized(server_program) or server.peak_resident_bytes() < 848 * MIB


@pytest.mark.slow
def test_batch_of_many_steps_stays_within_the_budget(start_server, connect, server_program):
    server = start_server()
    stub = connect(server)
    items = [{"recipe": f"float64[16,16] normal{' | tril' * 16} seed={i}"} for i in range(16384)]
    data = stub.fetch_batch(tensors=items)
    assert (len(data), data[-1]) == (len(items), stub.fetch(**items[-1]))
    assert is_sanitized(server_program) or server.peak_resident_bytes() < 256 * MIB


@pytest.mark.parametrize("guarded", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_oversized_requests_are_not_held(start_server, connect, server_program, tmp_path, guarded):
    (tmp_path / "token").write_text("token")
    guard = ["--token-file", tmp_path / "token"] if guarded else []
    server = start_server("--max-request-bytes", "1MiB", *guard)
    payload = delimited(2, b"x" * (50 if guarded else 200) * MIB)
    stubs = [connect(server) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        codes = set(pool.map(lambda stub: refusal(lambda: stub.fetch(payload))[0], stubs))
    assert (
        codes == {"UNAUTHENTICATED"} if guarded else codes <= {"RESOURCE_EXHAUSTED", "UNAVAILABLE"}
    )
    assert connect(server, token="token").fetch(recipe="f32[1]")
    most = 48 if guarded else 260  # The second is for Debian's gRPC.
    assert is_sanitized(server_program) or server.peak_resident_bytes() < most * MIB
