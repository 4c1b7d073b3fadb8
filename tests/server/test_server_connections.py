"""Listening, the limit on connections, and the metrics port."""

import contextlib
import os
import resource
import socket
import struct

import pytest
from support.loads import TERABYTE, refusals, wait_for_level
from support.server import PATIENCE_SECONDS, wait_until
from support.wire import refusal


@pytest.fixture
def dial():
    """Opens a bare connection to a port on loopback."""
    with contextlib.ExitStack() as opened:
        yield lambda port, source="127.0.0.1": opened.enter_context(
            socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS, (source, 0))
        )


def wait_for_close(connection):
    with contextlib.suppress(ConnectionResetError):
        while connection.recv(4096):
            pass


def has_ipv6():
    with contextlib.suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True
    return False


@pytest.mark.parametrize("form", ["repeated", "commas"])
def test_unix_socket_is_served_beside_tcp_and_removed(start_server, wire, socket_path, form):
    unix = f"unix:{socket_path}"
    tcp = "127.0.0.1:0"
    listen = (
        ["--listen", tcp, "--listen", unix] if form == "repeated" else [f"--listen={tcp},{unix}"]
    )
    server = start_server(*listen)
    assert server.next_address() == unix
    with wire.connect(server.address) as by_port, wire.connect(unix) as by_path:
        assert by_path.fetch(recipe="f32[1000000]") == by_port.fetch(recipe="f32[1000000]")
    assert server.stop() == 0
    assert not socket_path.exists()


def test_only_a_stale_socket_is_replaced(start_server, run_server, connect, socket_path):
    listen = "--listen", f"unix:{socket_path}"
    socket_path.write_text("precious")
    assert "not a socket" in run_server(*listen).stderr
    assert socket_path.read_text() == "precious"
    socket_path.unlink()

    start_server(*listen).kill()
    assert socket_path.is_socket()
    server = start_server(*listen)
    second = run_server(*listen)
    assert (second.returncode, "another server" in second.stderr) == (1, True)
    assert connect(server).health() == "SERVING"


def test_failed_start_leaves_no_socket(run_server, server, socket_path):
    assert run_server("--listen", f"unix:{socket_path},{server.address}").returncode == 1
    assert not socket_path.exists()


def test_connections_past_the_limit_are_closed_unless_from_another_host(
    start_watched, connect, connect_from, dial
):
    server = start_watched("--max-connections", 4)
    held = [connect_from("127.0.0.2", server) for _ in range(4)]
    streams = []
    for stub in held:
        streams.append(stub.digest(recipe=TERABYTE, background=True))
        wait_for_level(server, "active_streams", len(streams))
    wait_for_close(dial(server.port, "127.0.0.2"))
    wait_for_level(server, refusals("max-connections"), 1)
    wait_for_level(server, "connections_total", 4)

    assert connect(server).fetch(recipe="f32[1]")
    assert streams[-1].code().name == "UNAVAILABLE"
    assert all(stream.cancel() for stream in streams[:-1])
    wait_for_level(server, "connections_total", 5)
    for stub in held:
        stub.channel.close()
    wait_for_level(server, "connections", 1)


@pytest.mark.parametrize(
    ("limit", "hosts", "listen"),
    [
        (8, 1, "127.0.0.1"),
        (8, 200, "127.0.0.1"),
        (8, 1, "[::ffff:127.0.0.1]"),
        pytest.param(512, 1, "127.0.0.1", marks=pytest.mark.slow),
    ],
)
def test_connections_that_made_no_authenticated_call_go_first(
    start_watched, wire, dial, tmp_path, limit, hosts, listen
):
    if listen.startswith("[") and not has_ipv6():
        listen = "127.0.0.1"
    (tmp_path / "token").write_text("token")
    flags = "--token-file", tmp_path / "token", "--listen", f"{listen}:0"
    server = start_watched("--max-connections", limit, *flags)
    address = f"127.0.0.1:{server.port}"
    with wire.connect(address, token="token") as holder, wire.connect(address) as stranger:
        stream = holder.digest(recipe=TERABYTE, background=True)
        wait_for_level(server, "active_streams", 1, password="token")
        assert stranger.health() == "SERVING"
        assert refusal(stranger.info)[0] == "UNAUTHENTICATED"
        idle = [dial(server.port, f"127.0.0.{1 + i % hosts}") for i in range(limit + 8)]
        wait_for_close(idle[0])

        with wire.connect(address, token="token") as newcomer, wire.connect(address) as probe:
            assert newcomer.fetch(recipe="f32[1]")
            assert probe.health() == "SERVING"
        assert stream.cancel()


def test_a_team_that_holds_every_connection_makes_way_on_its_own_host(
    start_watched, connect, tmp_path
):
    (tmp_path / "tokens").write_text("red red-token\nblue blue-token\n")
    server = start_watched("--max-connections", 4, "--tokens-file", tmp_path / "tokens")
    for _ in range(4):
        assert connect(server, token="red-token").info()
    assert connect(server, token="blue-token").fetch(recipe="f32[1]")


def test_limit_on_connections_stays_below_that_on_descriptors(start_watched, connect):
    server = start_watched()
    most = connect(server).info().limits.max_connections
    assert 0 < most < server.metrics()["process_max_fds"]
    assert server.metrics()["tensorwell_max_connections"] == most


def test_server_accepts_again_after_descriptors_run_out(start_server, connect, dial):
    server = start_server()
    with connect(server) as first:
        assert first.fetch(recipe="f32[1]")
    limit = max(map(int, os.listdir(f"/proc/{server.pid}/fd"))) + 20
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (limit, limit))
    held = [dial(server.port) for _ in range(limit + 20)]
    wait_until(lambda: len(os.listdir(f"/proc/{server.pid}/fd")) >= limit, "they run out")
    for connection in held:
        connection.close()
    assert connect(server).fetch(recipe="f32[1]")


def test_connections_that_are_reset_at_once_leave_nothing(start_watched, connect, dial):
    server = start_watched()
    server.freeze()
    for _ in range(50):
        with dial(server.port) as connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    server.thaw()
    assert connect(server).fetch(recipe="f32[1]")
    wait_for_level(server, "connections", 1)


def metrics_port(server):
    (start,) = wait_until(lambda: server.logs("start"), "the start is logged")
    return int(start["metrics"].rpartition(":")[2])


@pytest.mark.parametrize(
    ("head", "answer"),
    [
        (b"GET /metrics/?name=x HTTP/1.0\n\n", b"200"),
        (b"GET /healthz HTTP/1.1\r\nFiller: " + b"x" * 16_000 + b"\r\n\r\n", b"200"),
        (b"GET /healthz HTTP/1.1\r\nFiller: " + b"x" * 24_000 + b"\r\n\r\n", b"431"),
        (b"POST /metrics HTTP/1.1\r\nContent-Length: 1000000000000\r\n\r\n", b"405"),
    ],
    ids=["query", "long head", "oversized head", "body that never comes"],
)
def test_metrics_port_answers_from_a_bounded_head(start_watched, dial, head, answer):
    connection = dial(metrics_port(start_watched()))
    connection.sendall(head)
    assert connection.recv(12) == b"HTTP/1.1 " + answer
    wait_for_close(connection)


def test_idle_connections_do_not_delay_a_scrape(start_watched, dial):
    server = start_watched()
    port = metrics_port(server)
    for _ in range(100):
        dial(port)
    halfway = dial(port)
    halfway.sendall(b"GET /metr")
    metrics = server.metrics()
    assert metrics["process_resident_memory_bytes"] > 0
    assert 3 < metrics["process_open_fds"] < 100
    halfway.sendall(b"onome HTTP/1.1\r\n\r\n")
    assert halfway.recv(12) == b"HTTP/1.1 404"


def test_a_burst_of_connections_to_the_metrics_port_closes_the_oldest(start_watched, dial):
    server = start_watched()
    port = metrics_port(server)
    server.freeze()
    burst = [dial(port) for _ in range(100)]
    server.thaw()
    wait_for_close(burst[-33])
    for connection in burst[-32:]:
        connection.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 200"


def test_ipv6_is_served_or_the_reason_is_given(start_server, run_server, connect):
    flags = "--listen", "[::1]:0", "--metrics-listen", "[::1]:0"
    if not has_ipv6():
        assert "cannot be bound (" in run_server(*flags).stderr
        return
    server = start_server(*flags)
    assert connect(server).health() == "SERVING"
    assert server.metrics()["tensorwell_connections"] == 1
