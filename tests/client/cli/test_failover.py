"""A fetch finishes, with the right bytes, whatever happens to real servers on the way."""

import contextlib
import hashlib
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest
from support.programs import is_sanitized
from support.server import wait_until

MIB = 1 << 20
GIB_TENSOR = ["--recipe", "uint32[268435456] bits seed=4"]


@pytest.fixture(scope="module")
def gib_digest(command_program):
    return subprocess.check_output([command_program, "digest", *GIB_TENSOR], text=True).split()[0]


def fetch(cli, flags, fault, after=100 * MIB):
    """Calls `fault` part of the way through. Returns the digest and the warnings."""
    digest = hashlib.sha256()
    with cli.start("gen", *flags, "-o", "-") as process:
        digest.update(process.stdout.read(after))
        fault()
        peak = 0
        while block := process.stdout.read(4 * MIB):
            digest.update(block)
            status = Path(f"/proc/{process.pid}/status").read_text()
            if "VmHWM:" in status:
                peak = int(status.split("VmHWM:")[1].split()[0]) * 1024
        warnings = process.stderr.read().decode()
        assert process.wait() == 0, warnings
    assert is_sanitized(cli.program) or 0 < peak < 128 * MIB
    return digest.hexdigest(), warnings


def addresses(*servers):
    return ["--server", ",".join(server.address for server in servers)]


@contextlib.contextmanager
def corrupting_proxy(server, offsets):
    """Forwards TCP, and flips a bit at each of these offsets in all that the server sends."""
    passed = 0

    def pump(source, sink, corrupt):
        nonlocal passed
        with contextlib.suppress(OSError):
            while data := bytearray(source.recv(MIB)):
                if corrupt:
                    for offset in offsets:
                        if passed <= offset < passed + len(data):
                            data[offset - passed] ^= 1
                    passed += len(data)
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                client = sockets.enter_context(listener.accept()[0])
                upstream = sockets.enter_context(
                    socket.create_connection(("127.0.0.1", server.port))
                )
                for ends in ((client, upstream, False), (upstream, client, True)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with contextlib.ExitStack() as sockets:
        listener = sockets.enter_context(socket.create_server(("127.0.0.1", 0)))
        threading.Thread(target=accept, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.slow
def test_a_gibibyte_survives_kill_9_of_a_replica(cli, start_server, gib_digest):
    doomed, other = start_server(), start_server()
    digest, warnings = fetch(cli, GIB_TENSOR + addresses(doomed, other), doomed.kill)
    assert digest == gib_digest
    assert doomed.address in warnings


@pytest.mark.slow
def test_a_gibibyte_survives_a_frozen_replica(cli, start_server, gib_digest):
    frozen, other = start_server(), start_server()
    flags = [*GIB_TENSOR, *addresses(frozen, other), "--silence-timeout", "1"]
    digest, warnings = fetch(cli, flags, frozen.freeze)
    assert digest == gib_digest
    assert f"{frozen.address}: no answer" in warnings


@pytest.mark.slow
def test_a_gibibyte_survives_a_restart_of_the_only_server(cli, start_server, gib_digest):
    first = start_server()
    later = []
    restart = threading.Timer(1, lambda: later.append(start_server("--listen", first.address)))

    def crash():
        first.kill()
        restart.start()

    digest, _ = fetch(cli, GIB_TENSOR + addresses(first), crash)
    restart.join()
    assert digest == gib_digest
    later[0].stop()
    assert sum(call["bytes"] for call in later[0].logs("call")) <= 924 * MIB, "it resumed"


@pytest.mark.slow
def test_a_gibibyte_survives_a_corrupting_proxy(cli, server, gib_digest):
    with corrupting_proxy(server, [n * MIB + 12345 for n in (0, 300, 700)]) as proxy:
        digest, warnings = fetch(cli, [*GIB_TENSOR, "--server", proxy], lambda: None)
    assert digest == gib_digest
    assert "checksum" in warnings


def test_replicas_share_one_tensor_and_send_nothing_twice(cli, start_server):
    servers = [start_server() for _ in range(3)]
    flags = ["--recipe", "uint8[40000000] bits"]
    fetched = cli.raw(*flags, *addresses(*servers), "--silence-timeout", "60")
    assert hashlib.sha256(fetched).hexdigest() == cli.digest(*flags)
    for server in servers:
        server.stop()
    shares = [sum(call["bytes"] for call in server.logs("call")) for server in servers]
    assert min(shares) > 0 and sum(shares) == len(fetched)
    assert {call["status"] for server in servers for call in server.logs("call")} == {"OK"}


def test_a_sequential_recipe_is_not_striped(cli, start_server):
    servers = [start_server(), start_server()]
    cli.raw("--recipe", "float32[4000000] uniform profile=torch", *addresses(*servers))
    for server in servers:
        server.stop()
    assert sum(len(server.logs("call")) for server in servers) == 1


def test_a_slow_consumer_carries_on_after_eviction(cli, start_server):
    server = start_server("--stall-timeout", "200ms", "--metrics-listen", "127.0.0.1:0")
    flags = ["--recipe", "uint8[80000000] bits"]

    def dawdle():
        wait_until(lambda: server.metrics()["tensorwell_evictions_total"], "it is evicted")

    assert fetch(cli, flags + addresses(server), dawdle, after=MIB)[0] == cli.digest(*flags)


def test_overload_is_retried(cli, start_server):
    server = start_server("--max-streams", "1")
    endless = ["--recipe", "uint8[1000000000000]", "-o", "-"]
    with cli.start("gen", *endless, *addresses(server)) as hog:
        hog.stdout.read(1)
        with cli.start("digest", "--shape", "9999999", *addresses(server), text=True) as waiter:
            assert "--max-streams" in waiter.stderr.readline()
            hog.kill()
            assert waiter.stdout.read().split()[0] == cli.digest("--shape", "9999999")


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ["digest", "--recipe", "uint8[1000000000000]"],
        ["gen", "--recipe", "int32[500000000000] uniform(0,1000) profile=tflite", "--slice", "-1"],
    ],
    ids=["digest", "sequential"],
)
def test_long_work_is_not_silence_but_a_frozen_server_is(cli, start_server, arguments):
    # Work on every core could delay a heartbeat past the timeout.
    server = start_server("--threads", 1, "--metrics-listen", "127.0.0.1:0")
    flags = [*addresses(server), "--silence-timeout", "1", "--retry-timeout", "0"]
    with cli.start(*arguments, *flags, "--connect-timeout", "60", text=True) as process:
        wait_until(lambda: server.metrics()["tensorwell_active_streams"], "it is at work")
        time.sleep(3)
        assert process.poll() is None and server.logs("call") == []
        server.freeze()
        assert process.wait() == 1
        assert "no answer" in process.stderr.read()


def test_a_request_that_can_never_fit_is_not_retried(cli, start_server):
    server = start_server("--max-work", "1000")
    assert "--max-work" in cli.error("digest", "--shape", "99999", *addresses(server), status=1)
    server.stop()
    assert len(server.logs("call")) == 1


@pytest.fixture
def closed_port(reserve_address):
    return reserve_address()


def test_says_so_when_no_server_is_reachable(cli, closed_port):
    flags = ["--server", closed_port, "--connect-timeout", "0.1"]
    message = cli.error("gen", "--shape", "2", "-o", "a.npy", *flags, status=1)
    assert "no server is reachable" in message and closed_port in message
    assert len(message.splitlines()) <= 3
    assert cli.files() == []


def test_says_so_when_servers_accept_but_never_speak(cli):
    with contextlib.ExitStack() as stack:
        mutes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        servers = [f"127.0.0.1:{mute.getsockname()[1]}" for mute in mutes]
        flags = [
            "--server",
            ",".join(servers),
            "--silence-timeout",
            "0.3",
            "--connect-timeout",
            "0",
        ]
        for command in (["digest", "--shape", "2"], ["health"]):
            message = cli.error(*command, *flags, status=1)
            assert all(f"  server {server}: no answer" in message for server in servers)


def test_a_dead_replica_is_passed_over_but_fails_health(cli, server, closed_port):
    flags = ["--server", closed_port, "--server", server.address]
    assert cli.raw("--shape", "3000000", *flags) == cli.raw("--shape", "3000000")
    assert closed_port in cli.error("health", *flags, status=1)


def test_health_fails_while_the_server_drains(cli, start_server):
    server = start_server("--drain-timeout", "60")
    with cli.start("gen", "--shape", "1000000000", "-o", "-", *addresses(server)) as reader:
        reader.stdout.read(1)
        cli("health", *addresses(server))
        server.process.terminate()
        wait_until(lambda: server.logs("drain"), "it drains")
        assert "NOT_SERVING" in cli.error("health", *addresses(server), status=1)
    assert server.process.wait() == 0
