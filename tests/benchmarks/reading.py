"""The section that reads datasets, streams Arrow batches, and sums tensors up."""

import os
import sys
from collections import deque
from collections.abc import Callable
from pathlib import Path

from .session import OURS, PEER, Session
from .workers import answer_requests, seconds_per_call
from .works import MIB

WHOLE = "A whole dataset, beside np.load of each shard"
WHOLE_ONE_THREAD = "The same on one thread"
WHOLE_FROM_DISK = "The same with nothing in the page cache"
SMALL_SHARDS = "The same in shards of 64 KiB"
BATCH = "256 shuffled rows of 4 KiB, beside np.load with mmap"
OPENING = "Opening 100,000 shards, beside os.scandir and stat"
ARROW = "An Arrow stream of normals, beside fill into one buffer"
ARROW_IMAGES = "The same for uint8 images and labels"
STATS = "stats of normals, beside generating them and asking NumPy"
HTML = "The slowest _repr_html_ of ten tensors and a plan"
LOADS = [WHOLE, WHOLE_ONE_THREAD, WHOLE_FROM_DISK, SMALL_SHARDS]
_ROWS = [*LOADS, BATCH, OPENING, ARROW, ARROW_IMAGES, STATS]

_SHOWN = [
    "float32[1e9,1e9] normal | sprinkle(nan=0.01) | tril",
    "float64[1e6,1e6] beta(0.5,0.5)",
    "int64[1e12] permutation",
    "int32[1e6,1e6] poisson(50)",
    "float32[1e6,1e5] normal | softmax",
    "float32[1e6,1e4] normal | sort",
    "float32[1e9,64] dirichlet(0.1)",
    "float32[1e6,1e6] normal profile=torch",
    "int64[1e6] permutation profile=numpy",
    "S4096[1e9]",
]

Work = Callable[[], object]


def measure_reading(session: Session) -> None:
    """In seconds."""
    worker = session.start_with_package(__name__)
    for row, column in [*((row, column) for row in _ROWS for column in (OURS, PEER)), (HTML, OURS)]:
        session.add(row, column, worker, "time", row, column, session.sizes.large_bytes)
    session.run(session.sizes.long_rounds)


def _answer(folder: Path) -> None:
    import numpy as np
    import pyarrow

    import tensorwell as tw

    def written(plan: tw.Plan) -> Path:
        place = folder / str(hash(plan))
        if not place.exists():
            tw.write_dataset(plan, place)
        return place

    def load(row: str, size: int) -> tuple[Work, Work]:
        rows, rows_per_shard = size // 4096, 16 if row == SMALL_SHARDS else 2**14
        place = written(tw.Plan({"x": f"float32[{rows},1024]"}, rows_per_shard=rows_per_shard))
        paths = sorted(place.glob("x/*"))
        for path in paths if row == WHOLE_FROM_DISK else []:
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if row == BATCH:
            x, maps = tw.open_dataset(place)["x"], [np.load(p, mmap_mode="r") for p in paths]
            picks = np.random.default_rng(0).integers(0, rows, 256)
            places = [divmod(pick, rows_per_shard) for pick in picks.tolist()]
            return lambda: x[picks], lambda: np.stack([maps[i][j] for i, j in places])
        threads = 1 if row == WHOLE_ONE_THREAD else None
        return (
            lambda: tw.open_dataset(place, threads=threads).read(),
            lambda: [np.load(path) for path in paths],
        )

    def opening(size: int) -> tuple[Work, Work]:
        count = 100_000 * size // (256 * MIB)
        place = folder / "many"
        if not place.exists():  # Writing them would take 200,000 syncs.
            plan = tw.Plan({"x": f"uint8[{count}] constant(0)"}, rows_per_shard=1)
            tw.write_dataset(plan, place, worker=(0, count))
            shard = (place / "x" / "00000.npy").read_bytes()
            for i in range(1, count):
                (place / "x" / f"{i:05}.npy").write_bytes(shard)
        return lambda: tw.open_dataset(place), lambda: [e.stat() for e in os.scandir(place / "x")]

    def arrow(row: str, size: int) -> tuple[Work, Work]:
        rows, step = size // 1024, 4096
        tensors = {"x": f"float32[{rows},1024] normal"}
        if row == ARROW_IMAGES:
            tensors = {"images": f"uint8[{rows},64,64]", "labels": f"int64[{rows}]"}
        plan = tw.Plan(tensors)
        buffers = [(t, np.ones((step, *t.shape[1:]), t.dtype)) for t in plan.values()]

        def generate() -> None:
            for first in range(0, rows, step):
                for tensor, buffer in buffers:
                    tensor.fill(buffer[: rows - first], slice(first, first + step))

        return lambda: deque(pyarrow.RecordBatchReader.from_stream(plan), maxlen=0), generate

    def stats(size: int) -> tuple[Work, Work]:
        tensor = tw.Tensor(size // 16, "float32", "normal")

        def with_numpy() -> object:
            values = tensor[...]
            counts = map(np.count_nonzero, (np.isnan(values), np.isinf(values), values))
            moments = values.mean(dtype=float), values.std(dtype=float)
            return *counts, values.min(), values.max(), *moments, np.histogram(values, 64)

        return tensor.stats, with_numpy

    def measure(row: str, column: str, size: str) -> float:
        if row == HTML:
            plan = tw.Plan({f"t{i}": "float32[1e6,1e6] normal" for i in range(10_000)})
            shown = [*map(tw.Tensor.from_recipe, _SHOWN), plan]
            return max(seconds_per_call(each._repr_html_) for each in shown)
        if row in LOADS:
            # The first fills the page cache. Also, a virtual machine gives free memory back every
            # few seconds, and whoever touches that next waits several times as long.
            return min(seconds_per_call(load(row, int(size))[column == PEER]) for _ in range(3))
        if row in (OPENING, STATS):
            works = (opening if row == OPENING else stats)(int(size))
        else:
            works = (arrow if row in (ARROW, ARROW_IMAGES) else load)(row, int(size))
        return seconds_per_call(works[column == PEER], 30 if row == BATCH else 0)

    answer_requests(f"NumPy {np.__version__}", measure)


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
