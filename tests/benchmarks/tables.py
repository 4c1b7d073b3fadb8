"""Each section's medians, as Markdown."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence

from . import loopback, works
from .session import OURS, PEER, Results
from .works import Work, product

Table = Callable[[Results], str]

RATE = "Million elements/s"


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
    results: Results, title: str, unit: float, rows: Iterable[str], columns: Sequence[str]
) -> str:
    def cell(row: str, column: str) -> str:
        return (
            "missing" if results.is_missing(column) else number(results.median(row, column), unit)
        )

    return table([title, *columns], ([row, *(cell(row, c) for c in columns)] for row in rows))


def medians(title: str, unit: float) -> Table:
    """Every row and column that a section measured."""

    def make(results: Results) -> str:
        columns = dict.fromkeys(column for row in results.samples.values() for column in row)
        return _medians(results, title, unit, results.samples, list(columns))

    return make


def fills(results: Results) -> str:
    columns = [*_our_columns(results), *works.PEERS]
    return _medians(results, RATE, 1e6, [work.name for work in works.WORKS], columns)


def other_fills(results: Results) -> str:
    """The rows of the section `kernels` that have no peers."""
    shown = {work.name for work in works.WORKS}
    rows = [row for row in results.samples if row not in shown]
    return _medians(results, "Million elements or lanes/s", 1e6, rows, _our_columns(results))


def engines(by_buffer: Mapping[str, Results]) -> str:
    """Both of our fast engines, beside the peers that are made for raw speed."""
    peers = [works.MKL_ARS5, works.MKL_SFMT]
    targets = next(iter(by_buffer.values())).vector_targets
    rows = []
    for buffer, results in by_buffer.items():
        for work in works.ARS_WORKS:
            cells = [(w, c) for w in (work, works.with_ars(work)) for c in _our_columns(results)]
            cells += [(work, peer) for peer in peers]
            rates = (number(results.median(w.name, column), 1e6) for w, column in cells)
            rows.append([f"{work.name}, into {buffer}", *rates])
    ours = (f"{engine} {target}" for engine in ("Philox", "ars7") for target in targets)
    return table([RATE, *ours, *peers], rows)


def headline(results: Results) -> str:
    """How many times faster than the best-known peers, on the best vector target."""
    peers = [works.NUMPY, works.TORCH, works.JAX, works.MKL_ARS5]

    def cell(own: Work, work: Work, peer: str) -> str:
        ours = results.median(own.name, _our_columns(results)[-1])
        theirs = results.median(work.name, peer)
        return f"{ours / theirs:.1f}" if ours and theirs else ""

    shown = [(work, work) for work in (works.UNIFORM, works.NORMAL, works.GAMMA, works.BETA)]
    shown.insert(1, (works.with_ars(works.UNIFORM), works.UNIFORM))
    rows = ([own.name, *(cell(own, work, peer) for peer in peers)] for own, work in shown)
    return table(["Work", *peers], rows)


def paired(unit: float, *head: str) -> Table:
    """For a section that times each work beside one other: both times, and their ratio."""

    def make(results: Results) -> str:
        rows = []
        for row in results.samples:
            ours, peer = (results.median(row, column) for column in (OURS, PEER))
            ratio = f"{peer / ours:.2f}" if ours and peer else "missing"
            rows.append([row, number(ours, unit), number(peer, unit), ratio])
        return table(head, rows)

    return make


def wire(results: Results) -> str:
    def cells(data: str, samples: list[float]) -> list[str]:
        if not samples:
            return ["missing", "", ""]
        unit = 1e9 / 4 if data == loopback.LOCAL_NORMAL else 1e9  # NumPy counts elements.
        return [number(pick(samples), unit) for pick in (statistics.median, min, max)]

    rows = (
        [sender, data, *cells(data, samples)]
        for data, senders in results.samples.items()
        for sender, samples in senders.items()
    )
    return table(["From", "Data", "Median, GB/s", "Least", "Most"], rows, text_columns=2)


def calls(results: Results) -> str:
    def cell(row: str, column: str) -> str:
        median, p99 = results.median(row, column), results.p99(row, column)
        return f"{number(median, 1e-6)} ({number(p99, 1e-6)})"

    columns = _our_columns(results)
    rows = ([row, *(cell(row, column) for column in columns)] for row in results.samples)
    return table(["Median (p99), µs", *columns], rows)
