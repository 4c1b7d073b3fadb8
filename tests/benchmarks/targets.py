"""The speed targets, and whether a section's results meet them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from . import callers, composing, in_process, loopback, profiles, reading, service, storage, works
from .in_process import thread_row, window_row
from .session import OURS, PEER, Results
from .works import MIB, Work, product

# Operations on a 64-bit lane, counted in GCC 12's code for consecutive Philox blocks.
OPERATIONS_PER_BLOCK = {product("AVX2"): 66, product("AVX3"): 58.5}
WORDS_PER_BLOCK = 4
# "The same" allows for the noise between two medians.
SAME_WITHIN = 0.05

# A figure for one of tensorwell's columns. None if something that it needs was not measured.
Figure = Callable[[Results, str], float | None]


@dataclass(frozen=True)
class Target:
    work: str
    goal: str
    figure: Figure
    form: str
    is_met: Callable[[float], bool]

    def judge(self, results: Results, vector_target: str) -> str:
        value = self.figure(results, product(vector_target))
        if value is None:
            return "not measured"
        return f"{self.form.format(value)} {'met' if self.is_met(value) else '**missed**'}"


def _ratio(row: str, base_row: str, peers: list[str] | None = None, scale: float = 1) -> Figure:
    """`row` over the greatest of the peers' `base_row`, or with no peers over our own."""

    def figure(results: Results, column: str) -> float | None:
        value = results.median(row, column)
        bases = [results.median(base_row, base) for base in peers or [column]]
        if value is None or None in bases:
            return None
        return scale * value / max(filter(None, bases))

    return figure


def _in(column: str, figure: Figure) -> Figure:
    """For a measurement that has a column of its own, whatever the vector target."""
    return lambda results, _: figure(results, column)


def _scaled(
    statistic: Callable[[Results, str, str], float | None], row: str, unit: float
) -> Figure:
    def figure(results: Results, column: str) -> float | None:
        value = statistic(results, row, column)
        return None if value is None else value / unit

    return figure


def _times(work: str, least: float, whom: str, figure: Figure) -> Target:
    return Target(work, f"{least:g} times {whom}", figure, "{:.2f}x", lambda x: x >= least)


def _share(work: str, least: float, whom: str, figure: Figure) -> Target:
    return Target(work, f"{least:.0%} of {whom}", figure, "{:.1%}", lambda x: x >= least)


def _ahead(work: str, whom: str, figure: Figure) -> Target:
    return Target(work, f"ahead of {whom}", figure, "{:.2f}x", lambda x: x > 1)


def _under(work: str, what: str, most: float, unit: str, figure: Figure) -> Target:
    goal = f"{what} under {most:g} {unit}"
    return Target(work, goal, figure, "{:.3g} " + unit, lambda x: x < most)


def _times_peer(work: Work, least: float, peer: str) -> Target:
    return _times(work.name, least, peer, _ratio(work.name, work.name, [peer]))


def _ahead_of_mkl(work: Work) -> Iterator[Target]:
    for peer in (works.MKL_PHILOX, works.MKL_ARS5, works.MKL_SFMT):
        yield _ahead(work.name, peer, _ratio(work.name, work.name, [peer]))


def _share_of_limit(vector_target: str) -> Figure:
    own = product(vector_target)
    share = _ratio(
        works.BITS.name, in_process.XORS, scale=OPERATIONS_PER_BLOCK[own] / WORDS_PER_BLOCK
    )
    return lambda results, column: share(results, column) if column == own else None


def _ars_level_with_mkl(buffer: str) -> Iterator[Target]:
    for work in (works.BITS, works.UNIFORM):
        row = works.with_ars(work).name
        for peer in (works.MKL_ARS5, works.MKL_SFMT):
            yield _times(f"{row}, into {buffer}", 1, peer, _ratio(row, work.name, [peer]))


def kernel_targets() -> Iterator[Target]:
    for work, least in ((works.BITS, 2), (works.UNIFORM, 2), (works.NORMAL, 1)):
        row = works.with_ars(work).name
        yield _times(row, least, "Philox", _ratio(row, work.name))
    yield from _ars_level_with_mkl("1 MiB")
    for name, least in (("AVX2", 0.75), ("AVX3", 0.85)):
        yield _share(works.BITS.name, least, f"{name}'s limit on operations", _share_of_limit(name))
    yield _times_peer(works.BITS, 5, works.RANDOM123)
    for work, least in ((works.UNIFORM, 4.5), (works.INT32, 4)):
        yield _times_peer(work, least, works.NUMPY)
        fastest = _ratio(work.name, work.name, works.COUNTER_BASED_PEERS)
        yield _ahead(work.name, "every counter-based peer", fastest)
    yield _times_peer(works.NORMAL, 10, works.NUMPY)
    yield _times_peer(works.NORMAL, 7, works.TORCH)
    yield from _ahead_of_mkl(works.NORMAL)
    for work in (works.INT8, *works.NARROW_FLOATS):
        wide = next(w for w in works.WORKS if w.distribution == work.distribution)
        least = 0.5 if work.dtype.startswith("float8") else 0.7
        yield _share(work.name, least, wide.dtype, _ratio(work.name, wide.name))
    yield _times_peer(works.UNIFORM64, 2, works.NUMPY)
    yield _times_peer(works.NORMAL64, 3, works.NUMPY)
    for work, least in ((works.GAMMA, 4), (works.BETA, 3), (works.POISSON, 3)):
        yield _times_peer(work, least, works.NUMPY)
        yield from _ahead_of_mkl(work)
    for work in in_process.WINDOW_WORKS:
        for window in (in_process.ROWS, in_process.ROWS_UNALIGNED):
            row = window_row(work, window)
            figure = _ratio(row, window_row(work, in_process.CONTIGUOUS))
            yield _share(row, 0.6, "contiguous", figure)
        row = window_row(work, in_process.ROWS_FAR)
        figure = _ratio(row, window_row(work, in_process.ROWS))
        goal = f"as from 0, within {SAME_WITHIN:.0%}"
        yield Target(row, goal, figure, "{:.1%}", lambda x: abs(x - 1) <= SAME_WITHIN)


def step_targets() -> Iterator[Target]:
    normal = works.NORMAL.name
    for least, group in (
        (0.7, works.LOW_BITS),
        (0.5, [works.SPRINKLE, works.MXFP4]),
        (0.85, works.MASKS),
    ):
        for work in group:
            yield _share(work.name, least, normal, _ratio(work.name, normal))
    yield _times_peer(works.MXFP4, 5, works.TORCHAO)
    for work in works.LAWS:
        yield _times_peer(work, 2, works.NUMPY)


def profile_targets() -> Iterator[Target]:
    for call in profiles.CALLS:
        yield _times(call.name, 1, "its framework", _ratio(call.name, call.name, [PEER]))


def large_targets() -> Iterator[Target]:
    row = works.UNIFORM.name
    yield _times(f"{row}, into 256 MiB", 1, works.MKL_SFMT, _ratio(row, row, [works.MKL_SFMT]))
    yield from _ars_level_with_mkl("256 MiB")


def thread_targets() -> Iterator[Target]:
    for work in in_process.WINDOW_WORKS:
        for buffer in (in_process.OWN_BUFFERS, in_process.SHARED_BUFFER):
            one, two = (thread_row(f"{work.name}, {buffer}", threads) for threads in (1, 2))
            yield _times(two, 1.8, "one", _ratio(two, one))


def small_targets() -> Iterator[Target]:
    for work in in_process.SMALL_WORKS:
        row = in_process.small_row(work)
        yield _under(row, "spec to values", 1, "µs", _scaled(Results.median, row, 1e-6))
    for what, most in ((in_process.ROW_BATCH, 2), (in_process.LABEL_BATCH, 10)):
        shuffled, in_order = (in_process.batch_row(what, how) for how in ("shuffled", "in order"))
        yield _under(shuffled, "time", most, "times those in order", _ratio(shuffled, in_order))


def wire_targets() -> Iterator[Target]:
    uniform, normal, ready = works.UNIFORM.name, works.NORMAL.name, loopback.READY_BYTES
    work = f"{uniform}, 4 GiB over loopback"
    yield _share(work, 0.7, "the transport alone", _ratio(uniform, ready, [loopback.TRANSPORT]))
    yield _ahead(work, loopback.FLIGHT, _ratio(uniform, ready, [loopback.FLIGHT]))
    for row, column, least, peer_row, peer in (
        (ready, loopback.TRANSPORT, 0.9, ready, loopback.PLAIN_GRPC),
        (loopback.KEPT_UNIFORM, loopback.PYTHON, 1, loopback.KEPT_BYTES, loopback.FLIGHT),
    ):
        yield _times(f"{column}: {row}", least, peer, _in(column, _ratio(row, peer_row, [peer])))
    figure = _ratio(normal, loopback.LOCAL_NORMAL, [works.NUMPY], scale=1 / 4)
    yield _times(f"{normal}, 4 GiB over loopback", 4.5, "NumPy locally", figure)


def call_targets() -> Iterator[Target]:
    for caller in loopback.CALLERS:
        row = loopback.call_row(caller)
        figure = _ratio(row, loopback.health_row(caller))
        yield Target(row, "within 1.2 times a health check", figure, "{:.2f}x", lambda x: x <= 1.2)
    for reader in loopback.BULK_READERS:
        row = loopback.busy_row(reader)
        yield _under(row, "p99", 5, "ms", _scaled(Results.p99, row, 1e-3))


def memory_targets() -> Iterator[Target]:
    for program in loopback.PROGRAMS:
        figure = _scaled(Results.median, program, MIB)
        yield _under(f"the {program}, streaming 16 GiB", "resident", 100, "MiB", figure)


def _speed(row: str) -> Figure:
    """Over the row's peer, with the library's own choice of vector target, whatever the column."""
    return _in(PEER, _ratio(row, row, [OURS]))


def storage_targets() -> Iterator[Target]:
    for row, least in ((storage.DISK, 0.9), (storage.BUCKET, 0.9), (storage.WEIGHTS, 0.5)):
        yield _share(row, least, "the peer's speed", _speed(row))


def reading_targets() -> Iterator[Target]:
    for row in (*reading.LOADS, reading.ARROW, reading.ARROW_IMAGES):
        yield _share(row, 0.9, "the peer's speed", _speed(row))
    for row, most in ((reading.OPENING, 1000), (reading.HTML, 100)):
        taken = _scaled(lambda results, row, _: results.median(row, OURS), row, 1e-3)
        yield _under(row, "the time", most, "ms", taken)


def caller_targets() -> Iterator[Target]:
    for row in (callers.SMALL_ARRAY, callers.SMALL_TENSOR):
        yield _share(row, 1 / 3, "its speed", _speed(row))
    for row in (callers.MEDIUM_ARRAY, callers.MEDIUM_TENSOR):
        yield _ahead(row, "it", _speed(row))
    yield _times(callers.LARGE_TENSOR, 6, "its speed", _speed(callers.LARGE_TENSOR))
    yield _share(callers.COMMAND, 0.97, "their speed", _speed(callers.COMMAND))
    yield _under(
        callers.INTERRUPT,
        "wait",
        0.3,
        "s",
        lambda results, _: results.median(callers.INTERRUPT, OURS),
    )


def composing_targets() -> Iterator[Target]:
    for case in composing.CASES:
        yield _times(case.name, 1, "its operands and NumPy", _speed(case.name))
    for row in (composing.arithmetic_row(*work) for work in composing.ARITHMETIC):
        yield _share(row, 0.8, "its source", _speed(row))


def batch_targets() -> Iterator[Target]:
    for row in (service.CPP, service.PYTHON):
        yield _times(row, 10, "single calls", _speed(row))
    yield _share(service.DATASET, 2 / 3, "in-process", _speed(service.DATASET))


def sharing_targets() -> Iterator[Target]:
    for load in service.LOADS:
        yield _share(f"A fetch beside: {load}", 1 / 3, "its idle speed", _speed(load))


def cost_targets() -> Iterator[Target]:
    for row, most in ((service.DECLARED, 8), (service.IN_BLOCKS, 3)):
        worst = _scaled(lambda results, row, _: results.median(row, OURS), row, 1)
        yield _under(row, "the worst", most, "times", worst)
