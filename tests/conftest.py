"""Fixtures for every Python test: the built programs, real servers, certificates and a stub."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))

from support import bucket, programs
from support.certificates import make_certificates
from support.ports import ReservedPort
from support.server import Server

pytest_plugins = ["support.skips"]

os.environ.update(bucket.ISOLATION)


@pytest.fixture(autouse=True)
def _hide_pytest_options(monkeypatch):
    """A test may run pytest itself, on a project that does not know our options."""
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)


@pytest.fixture(scope="session")
def bin_dir():
    return programs.BIN_DIR


@pytest.fixture(scope="session")
def server_program():
    return programs.built_program("tensorwell-server")


@pytest.fixture(scope="session")
def command_program():
    return programs.built_program("tensorwell")


@pytest.fixture(scope="session")
def prefix(bin_dir, command_program, tmp_path_factory):
    """An installation of the libraries and headers, which has since been moved."""
    folder = tmp_path_factory.mktemp("prefix")
    options = ["--component", "development", "--prefix", folder / "before"]
    subprocess.run([programs.tool("cmake"), "--install", bin_dir.parent, *options], check=True)
    return (folder / "before").rename(folder / "after")


@pytest.fixture
def start_server(tmp_path_factory):
    """`start_server("--threads", 2, env={...})` gives a Server that lasts as long as the test."""
    with contextlib.ExitStack() as servers:

        def start(*flags, **options):
            log_path = tmp_path_factory.mktemp("server") / "log"
            started = Server(*flags, log_path=log_path, **options)
            servers.callback(started.close)
            return started

        yield start


@pytest.fixture
def reserve_address():
    """Each call gives an address that refuses connections, until the test listens there."""
    with contextlib.ExitStack() as ports:
        yield lambda: ports.enter_context(ReservedPort()).address


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server with default flags, for the tests that do it no harm."""
    with contextlib.closing(Server(log_path=tmp_path_factory.mktemp("server") / "log")) as shared:
        yield shared


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with contextlib.closing(bucket.S3Server(tmp_path_factory.mktemp("s3"))) as started:
        yield started


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def wire(tmp_path_factory):
    # Imported here so that the tests which make no call run without grpcio.
    from support.wire import Wire

    return Wire(tmp_path_factory.mktemp("wire"))


@pytest.fixture(scope="session")
def stub(wire, server):
    """A stock grpcio stub for the shared server."""
    with wire.connect(server.address) as connected:
        yield connected


@pytest.fixture
def socket_path():
    """Short enough for a Unix socket, which pytest's own folders may not be."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder) / "socket"
