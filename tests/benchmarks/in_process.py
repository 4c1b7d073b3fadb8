"""The sections that measure the library. Rates are in elements per second."""

import random

from . import works
from .session import Session
from .workers import Worker, python_worker
from .works import Work, product

XORS = "vector xors"

# A tensor of 2^61 elements. Its second half starts at index 2^60.
_SHAPE = (2**23, 2**38)
CONTIGUOUS = "contiguous"
CONTIGUOUS_FAR = "contiguous, from 2^60"
ROWS = "rows of 64"
ROWS_FAR = "rows of 64, from 2^60"
ROWS_UNALIGNED = "rows of 64, off block edges"
SLICES = {
    CONTIGUOUS: f":{2**22}",
    CONTIGUOUS_FAR: f"{2**22}:",
    ROWS: f":{2**22},:64",
    ROWS_FAR: f"{2**22}:,:64",
    ROWS_UNALIGNED: f":{2**22},1:65",
}
WINDOW_WORKS = [works.UNIFORM, works.NORMAL]
SMALL_WORKS = [works.UNIFORM, works.NORMAL, works.INT32]
ROW_BATCH = "rows of 3 KB"
LABEL_BATCH = "labels"
BATCHES = {
    ROW_BATCH: works.NORMAL.recipe(10**7, 768),
    LABEL_BATCH: "int64[10000000] uniform(0,10)",
}

OWN_BUFFERS = "1 MiB each"
SHARED_BUFFER = "256 MiB shared"

# Peers that allocate their result get memory that is already mapped, as a reused buffer is.
PEER_ENVIRONMENT = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**36),
    "MALLOC_ARENA_MAX": "1",
    "MKL_THREADING_LAYER": "SEQUENTIAL",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
}


def window_row(work: Work, window: str) -> str:
    return f"{work.name}, {window}"


def small_row(work: Work) -> str:
    return f"{work.name}, 16 elements"


def batch_row(what: str, order: str) -> str:
    return f"256 {what}, {order}"


def thread_row(what: str, threads: int) -> str:
    return f"{what}, {'one thread' if threads == 1 else 'two threads'}"


def start_peer(session: Session, peer: str) -> Worker:
    compiled = {works.RANDOM123: "random123", works.MT19937: "mt19937"}
    if peer in compiled:
        return session.start(
            [session.bin_dir / "benchmark-peers", compiled[peer]], peer=peer, one_cpu=True
        )
    command = python_worker("python_peers", peer)
    return session.start(command, peer=peer, one_cpu=True, environment=PEER_ENVIRONMENT)


def start_kernels(session: Session, *, one_cpu: bool = True) -> Worker:
    return session.start([session.bin_dir / "benchmark-kernels"], one_cpu=one_cpu)


def _add_fill(
    session: Session,
    kernels: Worker,
    row: str,
    work: Work,
    size: int,
    *,
    window: str = CONTIGUOUS,
    buffers: int = 1,
    threads: int = 1,
) -> None:
    tensor = work.recipe(*_SHAPE)
    # A window must hold fewer than 2^63 bytes.
    part = SLICES[window] if work.element_bytes <= 4 else ":1"
    how = (size // work.element_bytes, buffers, threads, session.sizes.milliseconds)
    for target in session.results.vector_targets:
        session.add(row, product(target), kernels, "fill", target, tensor, part, *how)


def _add_limit(session: Session, kernels: Worker, row: str, threads: int) -> None:
    for target in session.results.vector_targets:
        request = ("limit", target, threads, session.sizes.milliseconds)
        session.add(row, product(target), kernels, *request)


def _add_fills(session: Session, kernels: Worker, measured: list[Work], size: int) -> None:
    peers = {peer: start_peer(session, peer) for peer in works.PEERS}
    for work in measured:
        for own in (work, works.with_ars(work)) if work in works.ARS_WORKS else (work,):
            _add_fill(session, kernels, own.name, own, size)
        count = size // work.element_bytes
        for peer, worker in peers.items():
            request = ("fill", work.dtype, work.distribution, count, session.sizes.milliseconds)
            session.add(work.name, peer, worker, *request)


def measure_kernels(session: Session) -> None:
    kernels = start_kernels(session)
    size = session.sizes.buffer_bytes
    _add_limit(session, kernels, XORS, 1)
    _add_fills(session, kernels, works.WORKS, size)
    for work in WINDOW_WORKS:
        for window in SLICES:
            _add_fill(session, kernels, window_row(work, window), work, size, window=window)
    session.run(session.sizes.rounds)


def measure_steps(session: Session) -> None:
    kernels = start_kernels(session)
    peers = {peer: start_peer(session, peer) for peer in (works.NUMPY, works.TORCHAO)}
    milliseconds = session.sizes.milliseconds
    for work in works.STEP_WORKS:
        count = session.sizes.buffer_bytes // work.element_bytes
        tensor = work.recipe(2**30, work.row, work.row)
        for target in session.results.vector_targets:
            request = ("fill", target, tensor, "...", count, 1, 1, milliseconds)
            session.add(work.name, product(target), kernels, *request)
        if work in (works.MXFP4, *works.LAWS):
            peer = works.TORCHAO if work == works.MXFP4 else works.NUMPY
            how = (work.dtype, work.distribution, count, milliseconds)
            session.add(work.name, peer, peers[peer], "fill", *how)
    session.run(session.sizes.rounds)


def measure_large(session: Session) -> None:
    _add_fills(session, start_kernels(session), works.MAIN_WORKS, session.sizes.large_bytes)
    session.run(session.sizes.large_rounds)


def measure_threads(session: Session) -> None:
    kernels = start_kernels(session, one_cpu=False)
    sizes = session.sizes
    for work in WINDOW_WORKS:
        for threads in (1, 2):
            row = thread_row(f"{work.name}, {OWN_BUFFERS}", threads)
            _add_fill(session, kernels, row, work, sizes.buffer_bytes, buffers=threads)
        for threads in (1, 2):
            row = thread_row(f"{work.name}, {SHARED_BUFFER}", threads)
            _add_fill(session, kernels, row, work, sizes.large_bytes, threads=threads)
    # Two virtual CPUs that share a core show here.
    for threads in (1, 2):
        _add_limit(session, kernels, thread_row(XORS, threads), threads)
    session.run(sizes.many_rounds)


def measure_small(session: Session) -> None:
    """In seconds."""
    kernels = start_kernels(session)
    reads = [(small_row(work), work.recipe(16), "...") for work in SMALL_WORKS]
    shuffled = [random.Random(42).sample(range(10**7), 256)]
    for what, recipe in BATCHES.items():
        reads += [(batch_row(what, "in order"), recipe, ":256")]
        reads += [(batch_row(what, "shuffled"), recipe, str(shuffled))]
    for row, recipe, window in reads:
        for target in session.results.vector_targets:
            request = ("generate", target, recipe, window, session.sizes.milliseconds)
            session.add(row, product(target), kernels, *request)
    session.run(session.sizes.many_rounds)
