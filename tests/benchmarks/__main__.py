"""Runs sections, and reports. scripts/benchmark documents the arguments."""

import argparse
import sys
import time
from pathlib import Path

from . import machine
from .report import PAGES, SECTIONS, blocks, replace_blocks
from .session import QUICK, Results, Session, Sizes
from .workers import BenchmarkError, start_worker

ROOT = Path(__file__).parents[2]


def _vector_targets(bin_dir: Path) -> list[str]:
    """AVX2, for which the targets are set, and then the one that the library picks by itself."""
    with start_worker([bin_dir / "benchmark-kernels"]) as kernels:
        available = kernels.greeting.split()
    return [name for name in reversed(available) if name in ("AVX2", available[0])]


def _measure(name: str, bin_dir: Path, sizes: Sizes) -> Results:
    print(f"{name}: {SECTIONS[name].title} ", end="", file=sys.stderr, flush=True)
    start, others = time.monotonic(), machine.others_cpu_seconds()
    with Session(bin_dir, sizes, _vector_targets(bin_dir)) as session:
        SECTIONS[name].measure(session)
    seconds = time.monotonic() - start
    others = max(0, machine.others_cpu_seconds() - others) / seconds
    print(f" {seconds:.0f} s", file=sys.stderr)
    session.results.setting = {**machine.describe(), "Other load": f"{others:.1f} CPUs"}
    if (spread := session.results.spread()) is not None:
        session.results.setting["Spread"] = f"{spread:.0%}"
    return session.results


def _update_docs(folder: Path) -> None:
    if absent := [name for name in SECTIONS if not (folder / f"{name}.json").exists()]:
        raise BenchmarkError(f"the docs need every section; also run: {' '.join(absent)}")
    results = {name: Results.load(folder / f"{name}.json") for name in SECTIONS}
    made = blocks(results)
    for name, shown in PAGES.items():
        page = replace_blocks((ROOT / name).read_text("utf-8"), {key: made[key] for key in shown})
        (ROOT / name).write_text(page, "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", add_help=False)
    parser.add_argument("--build-dir", type=Path, required=True)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true")
    mode.add_argument("--update-docs", action="store_true")
    parser.add_argument("sections", nargs="*", metavar="SECTION")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"there is no section '{unknown[0]}'; choose from {', '.join(SECTIONS)}")

    sizes = QUICK if arguments.quick else Sizes()
    folder = arguments.build_dir / ("benchmark-quick" if arguments.quick else "benchmark")
    folder.mkdir(exist_ok=True)
    results = {}
    for name in SECTIONS:
        if name in arguments.sections or not arguments.sections:
            results[name] = _measure(name, arguments.build_dir.resolve() / "bin", sizes)
            results[name].save(folder / f"{name}.json")

    for name, block in blocks(results).items():
        print(f"\n## {name}\n\n{block}")
    if arguments.quick:
        print("\nThis was a quick run, with tiny sizes: its figures mean nothing.")
    if arguments.update_docs:
        _update_docs(folder)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"\nbenchmark: {error}")
