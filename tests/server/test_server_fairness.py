"""Whatever one client holds, another's call is admitted. The benchmark's `sharing` times it."""

import contextlib
import threading

import grpc
import pytest
from support.loads import (
    FAR_SEQUENTIAL,
    MIB,
    NARROW_WINDOW,
    TERABYTE,
    refusals,
    wait_for_level,
    wait_until_idle,
    weights_request,
)
from support.server import PATIENCE_SECONDS, wait_until
from support.wire import SERVICE, refusal

ORDINARY = "f32[1048576]"
DIGESTED = 'tensorwell_bytes_total{method="DigestTensor"}'
# Far enough to need a thread of its own.
NEAR_ENOUGH = {"recipe": "i32[30000000] uniform(0,1000) profile=tflite", "slice": "-1"}


def displaced(calls):
    """The one call that has been ended, as its client sees it."""
    (call,) = wait_until(lambda: [call for call in calls if call.done()], "one is evicted")
    return call.code().name, call.details()


@pytest.mark.parametrize("streams", [8, pytest.param(1024, marks=pytest.mark.slow)])
def test_unread_streams_make_way(start_watched, connect, streams):
    server = start_watched("--max-streams", streams, "--stall-timeout", "1h")
    hog = connect(server, options=NARROW_WINDOW)
    unread = [hog.generate(recipe=TERABYTE, timeout=600) for _ in range(streams)]
    for stream in unread:
        stream.initial_metadata()  # Until its request is read, a call would make way for any other.
    wait_for_level(server, "active_streams", streams)
    assert refusal(lambda: hog.fetch(recipe="f32[1]"))[0] == "UNAVAILABLE"

    chunks = list(connect(server).generate(recipe=ORDINARY))
    assert [len(chunk.data) for chunk in chunks] == [MIB] * 4
    wait_for_level(server, "active_streams", streams - 1)
    wait_for_level(server, "displacements_total", 1)
    wait_for_level(server, refusals("max-streams"), 2)
    for stream in unread:
        stream.cancel()
    wait_until_idle(server)


@pytest.mark.parametrize("slots", [2, pytest.param(64, marks=pytest.mark.slow)])
def test_far_slices_make_way(start_watched, connect, slots):
    server = start_watched("--max-heavy-streams", slots)
    hog = connect(server)
    far = [hog.digest(**FAR_SEQUENTIAL, background=True) for _ in range(slots)]
    wait_for_level(server, "heavy_streams", slots)
    assert len(connect(server).fetch(**NEAR_ENOUGH)) == 4
    code, message = displaced(far)
    assert (code, "share of the server's --max-heavy-streams" in message) == ("UNAVAILABLE", True)
    wait_for_level(server, refusals("max-heavy-streams"), 1)
    for call in far:
        call.cancel()


def test_slow_reader_of_a_permutation_makes_way(start_watched, connect):
    server = start_watched("--memory-budget", "16MiB", "--stall-timeout", "1h")
    pinned = connect(server, options=NARROW_WINDOW).generate(
        recipe="i64[2090000] permutation profile=torch"
    )
    next(pinned)
    other = connect(server)
    assert len(next(other.generate(recipe=ORDINARY)).data) >= MIB // 4
    wait_for_level(server, "displacements_total", 0)

    assert next(other.generate(weights_request(other, 10_000))).data
    code, message = refusal(lambda: list(pinned))
    assert (code, "share of the server's --memory-budget" in message) == ("UNAVAILABLE", True)


@pytest.mark.slow
def test_a_fetch_does_not_wait_for_rounds_of_900_digests(start_watched, connect):
    server = start_watched("--threads", 1)
    hog, other = connect(server), connect(server)
    digests = [hog.digest(recipe=TERABYTE, background=True) for _ in range(900)]
    wait_for_level(server, "active_streams", 900)
    # A turn for each stream would take one of these 900 times as long as one of its own blocks.
    other.digest(recipe="f32[67108864]")
    for call in digests:
        call.cancel()
    wait_until_idle(server)
    calls = wait_until(lambda: len(c := server.logs("call")) == 901 and c, "they are logged")
    (own,) = [call for call in calls if call["status"] == "OK"]
    assert sum(call["bytes"] for call in calls if call is not own) < 100 * own["bytes"]


@pytest.mark.parametrize("identity", ["token", "certificate"])
def test_a_named_client_has_one_share_over_all_its_connections(
    start_watched, connect, certificates, tmp_path, identity
):
    c = certificates
    (tmp_path / "tokens").write_text("red old-red\nred new-red\nblue blue-token\n")
    (tmp_path / "token").write_text("unnamed")
    tokens = "--tokens-file", tmp_path / "tokens", "--token-file", tmp_path / "token"
    server = start_watched("--max-streams", 2, *tokens, *c.server_flags(mutual=True))
    trust = grpc.ssl_channel_credentials(
        *(p.read_bytes() for p in (c.ca, c.client_key, c.client_cert))
    )
    first, second = ("old-red", "new-red") if identity == "token" else ("unnamed", "unnamed")
    hog = connect(server, credentials=trust, token=first)
    held = [hog.digest(recipe=TERABYTE, background=True) for _ in range(2)]
    wait_for_level(server, "active_streams", 2, password="blue-token")

    again = connect(server, credentials=trust, token=second)
    assert refusal(lambda: again.fetch(recipe="f32[1]"))[0] == "UNAVAILABLE"
    assert connect(server, credentials=trust, token="blue-token").fetch(recipe="f32[1]")
    assert displaced(held)[0] == "UNAVAILABLE"
    for call in held:
        call.cancel()
    calls = wait_until(lambda: len(c := server.logs("call")) == 4 and c, "they are logged")
    name = "red" if identity == "token" else "CN=client"
    assert sorted(call["client"] for call in calls) == sorted([name, name, name, "blue"])
    assert all("127.0.0.1" in call["peer"] for call in calls)


def test_connections_of_a_unix_socket_are_clients_of_their_own(start_watched, connect, socket_path):
    server = start_watched("--listen", f"unix:{socket_path}", "--max-streams", 2)
    hog = connect(server)
    held = [hog.digest(recipe=TERABYTE, background=True) for _ in range(2)]
    wait_for_level(server, "active_streams", 2)
    assert refusal(lambda: hog.fetch(recipe="f32[1]"))[0] == "UNAVAILABLE"
    assert connect(server).fetch(recipe="f32[1]")
    assert displaced(held)[0] == "UNAVAILABLE"
    for call in held:
        call.cancel()


@pytest.mark.parametrize("flag", ["--max-streams", "--max-heavy-streams"])
def test_more_connections_gain_nothing_against_another_host(
    start_watched, connect, connect_from, flag
):
    server = start_watched(flag, 8)
    far = [
        connect_from("127.0.0.2", server).digest(**FAR_SEQUENTIAL, background=True)
        for _ in range(8)
    ]
    wait_for_level(server, "heavy_streams", 8)
    assert len(connect(server).fetch(**NEAR_ENOUGH)) == 4
    code, message = displaced(far)
    assert (code, f"share of the server's {flag}" in message) == ("UNAVAILABLE", True)
    for call in far:
        call.cancel()


@contextlib.contextmanager
def silent_calls(stubs):
    """A call on each, which sends no request."""
    released = threading.Event()

    def silence():
        released.wait(2 * PATIENCE_SECONDS)
        yield from ()

    calls = [stub.channel.stream_stream(f"/{SERVICE}/GenerateTensor")(silence()) for stub in stubs]
    try:
        yield calls
    finally:
        released.set()
    assert {call.code().name for call in calls} <= {"INVALID_ARGUMENT", "UNAVAILABLE"}


@pytest.mark.parametrize(("connections", "each"), [(1, 5), (100, 1)])
def test_requests_that_never_come_hold_nobody_up(
    start_watched, connect, connect_from, connections, each
):
    server = start_watched("--stall-timeout", "1h")
    with silent_calls([connect(server) for _ in range(connections)] * each) as calls:
        wait_until(
            lambda: (
                server.metrics()["tensorwell_active_streams"] + sum(call.done() for call in calls)
                >= len(calls)
            ),
            "they are all there",
        )
        for other in (connect_from("127.0.0.2", server), connect(server)):
            assert other.health() == "SERVING"
            assert other.fetch(recipe="f32[1]")
        # They did not wait for those before them to be evicted.
        assert sum(call.done() for call in calls) < len(calls) / 2
    wait_until_idle(server)


def test_a_call_that_has_sent_nothing_is_the_first_to_lose_its_stream(start_watched, connect):
    server = start_watched("--max-streams", 4)
    worker = connect(server)
    working = [worker.digest(recipe=TERABYTE, background=True) for _ in range(2)]
    wait_until(lambda: server.metrics().get(DIGESTED, 0) > 100 * MIB, "both have been read")
    with silent_calls([connect(server) for _ in range(2)]) as calls:
        wait_for_level(server, "active_streams", 4)
        assert connect(server).fetch(recipe="f32[1]")
        code, message = displaced(calls)
        assert (code, "had sent no request" in message) == ("UNAVAILABLE", True)
    assert all(call.cancel() for call in working)
