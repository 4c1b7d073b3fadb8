"""Fixtures for the tests that load a server, or neglect its streams."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.gate import Gate
from support.server import PATIENCE_SECONDS, server_environment

READ_FOREVER = """
import sys, tempfile, pathlib
from support.wire import Wire
with tempfile.TemporaryDirectory() as scratch:
    wire = Wire(pathlib.Path(scratch))
options = [("grpc.http2.lookahead_bytes", 1 << 28), ("grpc.http2.bdp_probe", 0)]
stream = wire.connect(sys.argv[1], options=options).generate(recipe="u32[1e11] bits", timeout=120)
for count, _ in enumerate(stream):
    if count == 2:
        print("reading", flush=True)
"""


@pytest.fixture
def connect(wire, start_server):
    """`connect(server)` gives a stub that is closed before the server stops."""
    with contextlib.ExitStack() as stubs:
        yield lambda server, **options: stubs.enter_context(wire.connect(server.address, **options))


@pytest.fixture
def connect_from(wire, start_server):
    """`connect_from(host, server)` is `connect` from another address of loopback."""
    with contextlib.ExitStack() as stubs:
        gate = stubs.enter_context(Gate(after=sys.maxsize))
        yield lambda host, server, **options: stubs.enter_context(
            wire.connect(gate.before(server, host), **options)
        )


@pytest.fixture
def start_watched(start_server):
    """Like start_server, with metrics on."""
    return lambda *flags: start_server("--metrics-listen", "127.0.0.1:0", *flags)


@pytest.fixture
def attach_frozen_client():
    """Stops a client process in mid-stream, with a window so wide that its socket fills."""
    with contextlib.ExitStack() as clients:

        def attach(server):
            client = subprocess.Popen(
                [sys.executable, "-c", READ_FOREVER, server.address],
                env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
                stdout=subprocess.PIPE,
            )
            clients.enter_context(client)
            clients.callback(client.kill)
            assert client.stdout.readline() == b"reading\n"
            client.send_signal(signal.SIGSTOP)

        yield attach


@pytest.fixture
def run_server(server_program):
    """Runs a server that is expected to exit by itself."""
    return lambda *flags, env=None: subprocess.run(
        [server_program, *flags],
        env=server_environment({"TENSORWELL_LISTEN": "127.0.0.1:0", **(env or {})}),
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        check=False,
    )
