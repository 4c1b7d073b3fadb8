"""Both clients, and a stock stub, behind real proxies and on a slow link."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from support.clients import GAVE_UP, REFUSED, Job
from support.loads import FAR_SEQUENTIAL, TERABYTE
from support.programs import tool
from support.proxies import Haproxy, Nginx
from support.server import wait_until
from support.wire import refusal

pytestmark = pytest.mark.slow

PROXIES = ["nginx", "haproxy-http", "haproxy-tcp"]
PASS = "grpc_pass grpc://tensorwell;"


@pytest.fixture
def proxy(keep, tmp_path):
    def start(kind, backends, idle="60s", checks=()):
        if kind == "nginx":
            return keep(Nginx(tmp_path, backends, {PASS: f"{PASS} grpc_read_timeout {idle};"}))
        return keep(Haproxy(tmp_path, backends, kind.removeprefix("haproxy-"), idle, dict(checks)))

    return start


def statuses(server):
    server.stop()
    return [call["status"] for call in server.logs("call")]


@pytest.mark.parametrize("kind", PROXIES)
def test_no_call_fails_in_a_rolling_restart(start_server, reserve_address, wire, proxy, kind):
    checks = {reserve_address(): reserve_address() for _ in range(2)}

    def start(address):
        flags = "--metrics-listen", checks[address], "--drain-delay", "2s", "--drain-timeout", "1h"
        return start_server("--listen", address, *flags)

    servers = [start(address) for address in checks]
    address = proxy(kind, list(checks), checks=checks).address
    restarted, finished = [], threading.Event()

    def call_until_finished():
        """A stock stub repeats only a call that the server is known not to have seen."""
        failures = []
        with wire.connect(address) as stub:
            while not finished.wait(0.002):
                try:
                    stub.fetch(recipe="f32[1024]")
                except grpc.RpcError as error:
                    failures.append(error.code().name)
        return failures

    def is_in_use(server):
        with wire.connect(address) as stub:
            stub.fetch(recipe="f32[1]")
        return server.logs("call")

    with ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(call_until_finished) for _ in range(4)]
        try:
            for server in servers:
                assert server.stop() == 0
                restarted.append(start(server.address))
                wait_until(lambda: is_in_use(restarted[-1]), "the replica is back in use")
        finally:
            finished.set()
    for server in restarted:
        server.kill()
    # On a connection of the caller's own, gRPC fails the one call that crosses a GOAWAY.
    most = len(servers) if kind == "haproxy-tcp" else 0
    for caller in callers:
        assert len(caller.result()) <= most, caller.result()


@pytest.mark.parametrize("kind", PROXIES)
def test_heartbeats_outlast_an_idle_timeout(server, wire, proxy, kind):
    address = proxy(kind, [server.address], idle="1s").address
    with wire.connect(address) as silent, wire.connect(address) as beating:
        digest = beating.stream_digest(digest={"recipe": TERABYTE}, heartbeat_seconds=0.1)
        far = beating.generate(**FAR_SEQUENTIAL, heartbeat_seconds=0.1)
        assert refusal(lambda: silent.digest(recipe=TERABYTE))[0] != "DEADLINE_EXCEEDED"
        # They come no faster than asked, so these take twice the timeout at least.
        assert all(beat.heartbeat for beat in itertools.islice(far, 20))
        assert [beat.bytes_done for beat in itertools.islice(digest, 20)][-1] > 0


def test_a_long_digest_is_made_once_behind_an_idle_timeout(client, start_server, proxy):
    server = start_server("--threads", 1)
    address = proxy("nginx", [server.address], idle="1500ms").address
    client.succeeds(Job("digest", ["float64[100000000] beta(2,3)"]), address)
    assert statuses(server) == ["OK"]


@pytest.mark.parametrize("kind", PROXIES)
def test_a_frozen_backend_is_passed_over(client, start_server, server, proxy, kind):
    frozen = start_server()
    address = proxy(kind, [frozen.address, server.address], idle="1h").address
    frozen.freeze()
    for _ in range(2):
        client.succeeds(Job("tensor", ["f32[9,9]"]), address, silence_timeout=0.5)


@pytest.mark.parametrize(
    ("status", "edits", "error"),
    [
        (413, {"68m": "10"}, REFUSED),
        (404, {PASS: "return 404;"}, REFUSED),
        (502, {}, GAVE_UP),
    ],
)
def test_an_error_page_is_blamed_on_nginx(
    client, job, keep, tmp_path, server, reserve_address, status, edits, error
):
    backend = reserve_address() if status == 502 else server.address
    nginx = keep(Nginx(tmp_path, [backend], edits))
    message = client.fails(job, nginx.address, error, retry_timeout=0.3)
    assert f"HTTP status {status}" in message and "proxy" in message
    assert "upgrade" not in message and "tls" not in message.lower()


def test_large_requests_and_responses_pass_the_example(client, server, proxy):
    address = proxy("nginx", [server.address]).address
    recipes = [f"int32[9] categorical([{','.join(['0.123456789'] * 300_000)}])", "f32[20000000]"]
    client.succeeds(Job("batch", recipes), address)


@pytest.mark.parametrize("message", ["chunk", "request"])
def test_a_message_may_take_longer_than_every_timeout_on_a_slow_link(
    client, start_server, tmp_path, message
):
    """The loopback of a network namespace carries 2 Mbit/s, so the message takes over 4 s."""
    np.save(tmp_path / "weights.npy", np.arange(150_000.0))
    recipes = {"chunk": "u8[1200000]", "request": f"i32[9] categorical(@{tmp_path}/weights.npy)"}
    # TCP's window fits in the link's queue. Recovering a dropped packet could be a real silence.
    shape = (
        f"{tool('ip')} link set lo up mtu 1500 && "
        f"{tool('ip')} route replace local 127.0.0.1 dev lo table local window 32768 && "
        f'{tool("tc")} qdisc add dev lo root tbf rate 2mbit burst 16k latency 400ms && exec "$@"'
    )
    server = start_server(through=["unshare", "--map-root-user", "--net", "sh", "-c", shape, "sh"])
    inside = ["nsenter", "--target", server.pid, "--user", "--net", "--preserve-credentials"]
    timeouts = {"connect_timeout": 2, "silence_timeout": 2, "retry_timeout": 2}
    client.succeeds(Job("tensor", [recipes[message]]), server.address, through=inside, **timeouts)
    assert statuses(server) == ["OK"]


@pytest.mark.parametrize("name", ["plain", "a b%20é#?.sock"])
def test_a_unix_socket_is_an_address(client, job, start_server, socket_path, name):
    address = f"unix:{socket_path.with_name(name)}"
    assert address in client.fails(job, address, GAVE_UP, connect_timeout=0.1)
    start_server("--listen", address)
    client.succeeds(job, address)
