"""These make a test run for both clients, and for a tensor, a batch and a digest."""

import contextlib

import pytest
from support.clients import CLIENTS, Client, Job
from support.relays import Replica

JOBS = {
    "tensor": Job("tensor", ["uint16[61,1000] bits seed=5"], first_row=1),
    "batch": Job("batch", [f"uint16[{n}] bits seed=5" for n in (7, 0, 900, 30000, 1, 29000, 92)]),
    "digest": Job("digest", ["uint16[61,1000] bits seed=5"], first_row=1),
}


@pytest.fixture(params=CLIENTS)
def client(request, tmp_path):
    if request.param == "python":
        pytest.importorskip("tensorwell")
    return Client(request.param, tmp_path)


@pytest.fixture(params=JOBS)
def job(request):
    """Of 120,000 bytes."""
    return JOBS[request.param]


@pytest.fixture
def keep():
    """Keeps a relay open for as long as the test."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def replica(keep, stub):
    """Starts a support.relays.Replica in front of the shared server."""
    return lambda *arguments, **options: keep(Replica(stub, *arguments, **options))
