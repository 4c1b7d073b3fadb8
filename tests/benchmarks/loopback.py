"""The sections that measure the server, with its client on the same machine."""

import re
import subprocess
import tempfile
from pathlib import Path

from . import works
from .in_process import start_peer
from .session import Session
from .workers import BenchmarkError, Worker, python_worker
from .works import MIB, product

READY_BYTES = "a ready buffer"
LOCAL_NORMAL = "float32 normal, made locally"
KEPT_BYTES = "a ready buffer, into an array"
KEPT_UNIFORM = "float32 uniform, into an array"
SOCKET = "tensorwell, over a Unix socket"
PYTHON = "tensorwell, to Python"
TRANSPORT = "tensorwell's transport"
PLAIN_GRPC = "Plain gRPC"
FLIGHT = "Arrow Flight"
IPERF3 = "iperf3"

CALLERS = {"library": "client library", "stub": "stock stub"}
BULK_READERS = {"other": "another client's bulk stream", "same": "the same client's bulk stream"}
PROGRAMS = ["server", "command"]

# What the `tensorwell` command sets for itself. Without it, page faults slow every gRPC program.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(16 * MIB), "MALLOC_TRIM_THRESHOLD_": str(32 * MIB)}


def call_row(caller: str) -> str:
    return f"4 KB call, {CALLERS[caller]}"


def health_row(caller: str) -> str:
    return f"health check, {CALLERS[caller]}"


def busy_row(reader: str) -> str:
    return f"4 KB call, beside {BULK_READERS[reader]}"


def start_server(session: Session, target: str = "", listen: str = "127.0.0.1:0") -> Worker:
    command = (session.bin_dir / "tensorwell-server", f"--listen={listen}", "--log-level=error")
    return session.start(command, environment={"TENSORWELL_VECTOR_TARGET": target})


def start_wire(session: Session, role: str, peer: str | None = None) -> Worker:
    command = (session.bin_dir / "benchmark-wire", role)
    return session.start(command, peer=peer, environment=_ALLOCATOR)


def measure_wire(session: Session) -> None:
    """In bytes per second, but for NumPy's elements per second."""
    size = session.sizes.stream_bytes
    client = start_wire(session, "client", PLAIN_GRPC)
    servers = {target: start_server(session, target) for target in session.results.vector_targets}
    for work in (works.NORMAL, works.UNIFORM, works.with_ars(works.UNIFORM)):
        for target, server in servers.items():
            request = ("stream", server.address, work.recipe(size // 4), size)
            session.add(work.name, product(target), client, *request)

    recipe = works.UNIFORM.recipe(size // 4)
    folder = session.enter_context(tempfile.TemporaryDirectory())
    address = start_server(session, listen=f"unix:{folder}/socket").address
    session.add(works.UNIFORM.name, SOCKET, client, "stream", address, recipe, size)

    python = session.start_with_package(f"{__package__}.wire_python", environment=_ALLOCATOR)
    address = servers[session.results.vector_targets[-1]].address
    session.add(KEPT_UNIFORM, PYTHON, python, "stream", address, size)

    address = start_wire(session, "transport-server").address
    session.add(READY_BYTES, TRANSPORT, client, "stream", address, recipe, size)

    command = python_worker("wire_peers", "flight-client")
    flight = session.start(command, peer=FLIGHT, environment=_ALLOCATOR)
    command = python_worker("wire_peers", "flight-server")
    address = session.start(command, environment=_ALLOCATOR).address
    session.add(READY_BYTES, FLIGHT, flight, "stream", address, size, "drop")
    session.add(KEPT_BYTES, FLIGHT, flight, "stream", address, size, "keep")

    address = start_wire(session, "plain-server").address
    session.add(READY_BYTES, PLAIN_GRPC, client, "plain-stream", address, size)

    iperf3 = session.start(python_worker("wire_peers", "iperf3"), peer=IPERF3)
    session.add(READY_BYTES, IPERF3, iperf3, "stream", size)

    numpy = start_peer(session, works.NUMPY)
    fills = ("fill", "float32", "normal", MIB // 4, 0, size // MIB)
    # This takes longer than all the others together, and hardly varies.
    session.add(LOCAL_NORMAL, works.NUMPY, numpy, *fills, every=7)
    session.run(session.sizes.long_rounds)


def measure_calls(session: Session) -> None:
    """In seconds."""
    client = start_wire(session, "client")
    calls = session.sizes.calls
    for target in session.results.vector_targets:
        address = start_server(session, target).address
        for caller in CALLERS:
            rows = [call_row(caller), health_row(caller)]
            session.add(rows, product(target), client, "idle-calls", address, caller, calls)
        for reader in BULK_READERS:
            request = ("busy-calls", address, reader, calls)
            session.add(busy_row(reader), product(target), client, *request)
    session.run(session.sizes.long_rounds)


def _peak_resident_bytes(pid: int) -> float:
    match = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    if match is None:
        raise BenchmarkError(f"process {pid} ended before its stream did")
    return 1024 * int(match[1])


def _peaks_while_streaming(session: Session, server: Worker) -> list[float]:
    size = session.sizes.memory_stream_bytes
    command = [str(session.bin_dir / "tensorwell"), "gen", "-o", "-", "--server", server.address]
    command += ["--recipe", works.UNIFORM.recipe(size // 4)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        received = sum(len(process.stdout.read(MIB)) for _ in range(size // MIB - 1))
        # The command is still alive, as its last MiB does not fit in the pipe.
        peaks = [_peak_resident_bytes(pid) for pid in (server.pid, process.pid)]
        received += len(process.stdout.read())
    if process.returncode != 0 or received != size:
        raise BenchmarkError(f"the command gave {received} of {size} bytes")
    return peaks


def measure_memory(session: Session) -> None:
    """In bytes. The pipe is slower than the server, so everything that can queue does."""
    for target in session.results.vector_targets:
        peaks = _peaks_while_streaming(session, start_server(session, target))
        for program, peak in zip(PROGRAMS, peaks, strict=True):
            session.results.samples.setdefault(program, {})[product(target)] = [peak]
