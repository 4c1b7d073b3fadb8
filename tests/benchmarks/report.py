"""The sections, and the blocks of Markdown that their results become."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from . import (
    callers,
    composing,
    in_process,
    loopback,
    profiles,
    reading,
    service,
    storage,
    tables,
    targets,
)
from .session import Results, Session
from .tables import RATE, Table, medians, paired, table
from .targets import Target
from .workers import BenchmarkError
from .works import MIB


@dataclass(frozen=True)
class Section:
    title: str
    measure: Callable[[Session], None]
    targets: Callable[[], Iterable[Target]]
    table: Table


SECTIONS = {
    "kernels": Section(
        "every work and peer, into 1 MiB; the CPU's limits",
        in_process.measure_kernels,
        targets.kernel_targets,
        tables.fills,
    ),
    "steps": Section(
        "steps, low-bit dtypes and more distributions, into 1 MiB",
        in_process.measure_steps,
        targets.step_targets,
        medians(RATE, 1e6),
    ),
    "composing": Section(
        "composed recipes beside NumPy, and arithmetic beside its source",
        composing.measure_composing,
        targets.composing_targets,
        paired(1e-3, "Work", "The recipe, ms", "NumPy or the source, ms", "Times as fast"),
    ),
    "profiles": Section(
        "each profile beside its framework",
        profiles.measure_profiles,
        targets.profile_targets,
        medians(RATE, 1e6),
    ),
    "large": Section(
        "the main works into 256 MiB",
        in_process.measure_large,
        targets.large_targets,
        medians(RATE, 1e6),
    ),
    "threads": Section(
        "two threads against one",
        in_process.measure_threads,
        targets.thread_targets,
        medians("Million elements or lanes/s", 1e6),
    ),
    "small": Section(
        "small tensors, and batches by index",
        in_process.measure_small,
        targets.small_targets,
        medians("Microseconds", 1e-6),
    ),
    "callers": Section(
        "Python's calls, and the command",
        callers.measure_callers,
        targets.caller_targets,
        paired(1e-6, "Work", "tensorwell, µs", "The other, µs", "Times as fast"),
    ),
    "wire": Section(
        "4 GiB over loopback", loopback.measure_wire, targets.wire_targets, tables.wire
    ),
    "calls": Section(
        "4 KB calls, idle and under load",
        loopback.measure_calls,
        targets.call_targets,
        tables.calls,
    ),
    "batches": Section(
        "many tensors in one call",
        service.measure_batches,
        targets.batch_targets,
        paired(1e-3, "Work", "In batches, ms", "Otherwise, ms", "Times as fast"),
    ),
    "sharing": Section(
        "a fetch beside a greedy client",
        service.measure_sharing,
        targets.sharing_targets,
        paired(1e-3, "The other client's load", "Beside it, ms", "Idle, ms", "Speed"),
    ),
    "costs": Section(
        "real time beside declared work",
        service.measure_costs,
        targets.cost_targets,
        medians("The worst ratio of the random recipes", 1),
    ),
    "memory": Section(
        "a 16 GiB stream's memory",
        loopback.measure_memory,
        targets.memory_targets,
        medians("Peak resident over a 16 GiB stream, MiB", MIB),
    ),
    "storage": Section(
        "datasets, to disk and to S3",
        storage.measure_storage,
        targets.storage_targets,
        paired(1, "Work", "tensorwell, s", "Peer, s", "Times as fast"),
    ),
    "reading": Section(
        "reading datasets, Arrow streams and statistics",
        reading.measure_reading,
        targets.reading_targets,
        paired(1e-3, "Work", "tensorwell, ms", "Peer, ms", "Times as fast"),
    ),
}


# The blocks that each page shows. The rest, targets among them, are only printed.
PAGES = {
    "README.md": ["headline"],
    "docs/performance.md": ["kernels", "engines", "wire", "calls", "batches", "setting"],
}


def _setting(all_results: Mapping[str, Results]) -> str:
    sections: dict[str, dict[str, list[str]]] = {}
    for section, results in all_results.items():
        for item, value in {**results.setting, **results.peers}.items():
            sections.setdefault(item, {}).setdefault(value, []).append(section)

    def describe(values: dict[str, list[str]]) -> str:
        if len(values) == 1:
            return next(iter(values))
        return "; ".join(f"{value} ({', '.join(names)})" for value, names in values.items())

    rows = ([item, describe(values)] for item, values in sections.items())
    return table(["Item", "As measured"], rows, text_columns=2)


def blocks(all_results: Mapping[str, Results]) -> dict[str, str]:
    """Markdown by name: each section's medians, the setting, and the targets."""
    made = {name: SECTIONS[name].table(results) for name, results in all_results.items()}
    if kernels := all_results.get("kernels"):
        made |= {"headline": tables.headline(kernels), "windows": tables.other_fills(kernels)}
        if large := all_results.get("large"):
            made["engines"] = tables.engines({"1 MiB": kernels, "256 MiB": large})
    vector_targets = next(iter(all_results.values())).vector_targets
    rows = [
        [target.work, target.goal, *(target.judge(results, name) for name in vector_targets)]
        for name, results in all_results.items()
        for target in SECTIONS[name].targets()
    ]
    made["setting"] = _setting(all_results)
    made["targets"] = table(["Work", "Target", *vector_targets], rows, text_columns=2)
    return made


def replace_blocks(page: str, new_blocks: Mapping[str, str]) -> str:
    """Puts each block between the page's `<!-- NAME -->` and `<!-- /NAME -->`."""
    for name, block in new_blocks.items():
        match = re.search(f"<!-- {name} -->(.*)<!-- /{name} -->", page, re.DOTALL)
        if match is None:
            raise BenchmarkError(f"the page has lost its marks for the block '{name}'")
        page = f"{page[: match.start(1)]}\n\n{block}\n\n{page[match.end(1) :]}"
    return page
