"""Each section's medians, as Markdown."""

import statistics
from collections.abc import Iterable, Sequence

from . import in_process, loopback, works
from .profiles import CALLS
from .session import OURS, PEER, Results
from .targets import OPERATIONS_PER_BLOCK, WORDS_PER_BLOCK
from .works import product

_RATE = "Million elements/s"


def table(head: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    rule = ["---"] * text_columns + ["--:"] * (len(head) - text_columns)
    escaped = ([cell.replace("|", r"\|") for cell in row] for row in (head, *rows))
    lines = [f"| {' | '.join(row)} |" for row in escaped]
    return "\n".join([lines[0], f"|{'|'.join(rule)}|", *lines[1:]])


def number(value: float | None, unit: float) -> str:
    if value is None:
        return ""
    value /= unit
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def _our_columns(results: Results) -> list[str]:
    return [product(target) for target in results.vector_targets]


def _medians(
    results: Results, title: str, unit: float, rows: Iterable[str], peers: Sequence[str] = ()
) -> str:
    columns = [*_our_columns(results), *peers]

    def cell(row: str, column: str) -> str:
        return (
            "missing" if results.is_missing(column) else number(results.median(row, column), unit)
        )

    return table([title, *columns], ([row, *(cell(row, c) for c in columns)] for row in rows))


def fills(results: Results) -> str:
    return _medians(results, _RATE, 1e6, [work.name for work in works.WORKS], works.PEERS)


def main_fills(results: Results) -> str:
    return _medians(results, _RATE, 1e6, [work.name for work in works.MAIN_WORKS], works.PEERS)


def steps(results: Results) -> str:
    rows = [work.name for work in works.STEP_WORKS]
    return _medians(results, _RATE, 1e6, rows, [works.NUMPY, works.TORCHAO])


def profiles(results: Results) -> str:
    return _medians(results, _RATE, 1e6, [call.name for call in CALLS], [PEER])


def windows(results: Results) -> str:
    rows = [in_process.window_row(w, s) for w in in_process.WINDOW_WORKS for s in in_process.SLICES]
    return _medians(results, _RATE, 1e6, rows)


def headline(results: Results) -> str:
    """How many times faster than the best-known peers, on the best vector target."""
    peers = [works.NUMPY, works.TORCH, works.JAX, works.MKL_PHILOX]

    def cell(row: str, peer: str) -> str:
        ours, theirs = results.median(row, _our_columns(results)[-1]), results.median(row, peer)
        return f"{ours / theirs:.1f}" if ours and theirs else ""

    names = [work.name for work in (works.UNIFORM, works.NORMAL, works.GAMMA)]
    return table(["Work", *peers], ([name, *(cell(name, p) for p in peers)] for name in names))


def small(results: Results) -> str:
    return _medians(results, "Microseconds", 1e-6, results.samples)


def memory(results: Results) -> str:
    return _medians(results, "Peak resident over a 16 GiB stream, MiB", works.MIB, results.samples)


def _paired(results: Results, head: Sequence[str], unit: float) -> str:
    rows = []
    for row in results.samples:
        ours, peer = (results.median(row, column) for column in (OURS, PEER))
        ratio = f"{peer / ours:.2f}" if ours and peer else "missing"
        rows.append([row, number(ours, unit), number(peer, unit), ratio])
    return table(head, rows)


def storage(results: Results) -> str:
    return _paired(results, ["Work", "tensorwell, s", "Peer, s", "Times as fast"], 1)


def batches(results: Results) -> str:
    return _paired(results, ["Work", "In batches, ms", "Otherwise, ms", "Times as fast"], 1e-3)


def sharing(results: Results) -> str:
    return _paired(results, ["The other client's load", "Beside it, ms", "Idle, ms", "Speed"], 1e-3)


def costs(results: Results) -> str:
    rows = ([row, number(results.median(row, OURS), 1)] for row in results.samples)
    return table(["The worst of the random recipes", "Ratio"], rows)


def callers(results: Results) -> str:
    return _paired(results, ["Work", "tensorwell, µs", "The other, µs", "Times as fast"], 1e-6)


def limits(results: Results) -> str:
    names = [
        "Xors of a 64-bit lane, billion/s",
        "Operations for one block",
        "The limit, GB/s",
        "Bits as measured, GB/s",
    ]
    columns = []
    for column in _our_columns(results):
        xors = results.median(in_process.XORS, column)
        words = results.median(works.BITS.name, column)
        if xors and words:
            operations = OPERATIONS_PER_BLOCK[column]
            rates = xors / operations * WORDS_PER_BLOCK * 4, words * 4
            columns.append([number(xors, 1e9), f"{operations:g}", *(number(r, 1e9) for r in rates)])
        else:
            columns.append(["not measured"] * len(names))
    return table(["The CPU", *results.vector_targets], zip(names, *columns, strict=True))


def threads(results: Results) -> str:
    return _medians(results, "Million elements or lanes/s", 1e6, results.samples)


def _stream_rates(results: Results) -> list[tuple[str, str, list[float]]]:
    """The sender, what it sends, and the samples in bytes per second."""
    return [
        (column, row, [(4 if row == loopback.LOCAL_NORMAL else 1) * rate for rate in samples])
        for row, columns in results.samples.items()
        for column, samples in columns.items()
    ]


def wire(results: Results) -> str:
    def cells(samples: list[float]) -> list[str]:
        if not samples:
            return ["missing", "", ""]
        return [number(pick(samples), 1e9) for pick in (statistics.median, min, max)]

    rows = ([sender, data, *cells(samples)] for sender, data, samples in _stream_rates(results))
    return table(["From", "Data", "Median, GB/s", "Least", "Most"], rows, text_columns=2)


def calls(results: Results) -> str:
    def cell(row: str, column: str) -> str:
        median, p99 = results.median(row, column), results.p99(row, column)
        return f"{number(median, 1e-6)} ({number(p99, 1e-6)})"

    columns = _our_columns(results)
    rows = ([row, *(cell(row, column) for column in columns)] for row in results.samples)
    return table(["Median (p99), µs", *columns], rows)
