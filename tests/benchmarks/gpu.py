"""Fills a GPU's memory beside cuRAND's Philox and PyTorch. scripts/gpu-check runs it.

`python -m benchmarks.gpu cpu` makes the same calls on the host, with a tiny buffer.
"""

import contextlib
import ctypes
import functools
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

import tensorwell as tw

from . import works
from .session import OURS, Results
from .tables import number, table
from .workers import BenchmarkError
from .works import GIB, MIB, Work

CURAND = "cuRAND Philox"
WRITE = "a constant"
ROUNDS = 15
FILLS_PER_SAMPLE = 5  # Queued together, so that Python's time hides behind the GPU's.
WORKS = [works.BITS, works.UNIFORM, works.NORMAL, works.UNIFORM64, works.NORMAL64]

Fill = Callable[[], object]


def find_curand() -> ctypes.CDLL | None:
    """From the system, NVIDIA's wheels or the toolkit. PyTorch may bring none."""
    name = "libcurand.so.10"
    in_wheels = (path for folder in sys.path for path in Path(folder).glob(f"nvidia/*/lib/{name}"))
    in_toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "lib64", name)
    for path in (name, *in_wheels, in_toolkit):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(str(path))
    return None


class Curand:
    """The host interface."""

    PHILOX4_32_10 = 161  # From curand.h.

    def __init__(self, library: ctypes.CDLL, on_gpu: bool) -> None:
        self._library = library
        self._generator = ctypes.c_void_p()
        create = "curandCreateGenerator" if on_gpu else "curandCreateGeneratorHost"
        self._call(create, ctypes.byref(self._generator), self.PHILOX4_32_10)

    def _call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._library, function)(*arguments):
            raise BenchmarkError(f"{function} returned {status}")

    def fill(self, work: Work, out: torch.Tensor) -> Fill:
        single, double = ctypes.c_float, ctypes.c_double
        function, *parameters = {
            works.BITS: ("",),
            works.UNIFORM: ("Uniform",),
            works.UNIFORM64: ("UniformDouble",),
            works.NORMAL: ("Normal", single(0), single(1)),
            works.NORMAL64: ("NormalDouble", double(0), double(1)),
        }[work]
        where = ctypes.c_void_p(out.data_ptr()), ctypes.c_size_t(len(out))
        return lambda: self._call(f"curandGenerate{function}", self._generator, *where, *parameters)


def _fills(work: Work, out: torch.Tensor, curand: Curand | None) -> Iterator[tuple[str, Fill]]:
    yield OURS, functools.partial(tw.Tensor.from_recipe(work.recipe(len(out))).fill, out)
    if curand and work in WORKS:
        yield CURAND, curand.fill(work, out)
    if work != works.BITS:
        draw = torch.rand if work.family == "uniform" else torch.randn
        yield works.TORCH, functools.partial(draw, len(out), out=out)


def _check(column: str, fill: Fill, work: Work, out: torch.Tensor) -> None:
    out.view(torch.uint8).zero_()
    fill()
    end = out[-4096:].cpu().double()
    if not max(abs(end.mean() - work.mean), abs(end.std() - work.stddev)) < 0.15 * work.stddev:
        raise BenchmarkError(f"{column} did not make {work.name}")


def measure(memory: torch.Tensor, curand: Curand | None) -> Results:
    """In bytes per second."""
    cases: list[tuple[str, str, Fill]] = [
        (WRITE, "zero_", memory.zero_),
        (WRITE, "fill_", lambda: memory.view(torch.float32).fill_(1.5)),
    ]
    for work in (*WORKS, *works.NARROW_FLOATS[:4]):
        out = memory.view(getattr(torch, work.dtype))
        for column, fill in _fills(work, out, curand):
            _check(column, fill, work, out)
            cases.append((work.name, column, fill))

    results = Results([])
    wait = getattr(torch, memory.device.type).synchronize
    for round_index in range(ROUNDS):
        for row, column, fill in cases[:: -1 if round_index % 2 else 1]:
            wait()
            start = time.perf_counter()
            for _ in range(FILLS_PER_SAMPLE):
                fill()
            wait()
            rate = FILLS_PER_SAMPLE * len(memory) / (time.perf_counter() - start)
            results.samples.setdefault(row, {}).setdefault(column, []).append(rate)
    return results


def report(results: Results) -> str:
    def best(row: str, columns: list[str]) -> float:
        return max(results.median(row, column) or 0 for column in columns)

    def judge(rate: float, other: float, least: float) -> str:
        if not other:
            return "no peer"
        return f"{rate / other:.2f} {'met' if rate / other >= least else '**missed**'}"

    peers = [CURAND, works.TORCH]
    rows = [
        [
            row,
            *(number(results.median(row, column), 1e9) for column in (OURS, *peers)),
            judge(best(row, [OURS]), best(row, peers), 1),
        ]
        for row in results.samples
        if row != WRITE
    ]
    bandwidth = best(WRITE, list(results.samples[WRITE]))
    share = judge(best(works.UNIFORM.name, [OURS]), bandwidth, 0.8)
    return (
        table(["GB/s", OURS, *peers, "Over the faster peer (target: 1)"], rows)
        + f"\n\nWriting {WRITE}: {number(bandwidth, 1e9)} GB/s."
        + f" The share of that for {works.UNIFORM.name} (target: 0.8): {share}"
    )


def main(device: str = "cuda") -> None:
    size = MIB // 4 if device == "cpu" else 2 * GIB
    name = "The host" if device == "cpu" else torch.cuda.get_device_name()
    print(f"{name}, PyTorch {torch.__version__}: {size / MIB:g} MiB, medians of {ROUNDS}\n")
    if (library := find_curand()) is None:
        print("cuRAND was not found, so PyTorch is the only peer. CUDA_HOME may name a toolkit.\n")
    curand = None if library is None else Curand(library, on_gpu=device != "cpu")
    print(report(measure(torch.empty(size, dtype=torch.uint8, device=device), curand)))


if __name__ == "__main__":
    main(*sys.argv[1:])
