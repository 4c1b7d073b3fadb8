"""The section that writes datasets: to the build folder's disk, and to an S3 server on loopback."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from .session import OURS, PEER, Session
from .workers import answer_requests, seconds_per_call
from .works import MIB

SHARDS = 4
DISK = "Large shards to disk, beside dd with fsync"
BUCKET = "Large shards to S3, beside fsspec with ready bytes"
SMALL_BUCKET = "Shards of 64 KiB to S3, beside one in flight"
SMALL_DISK = "Shards of 64 KiB to disk, beside one in flight"
WEIGHTS = "10^7 weights as a dataset, beside their digest"
_ROWS = [DISK, BUCKET, SMALL_DISK, SMALL_BUCKET, WEIGHTS]
_SMALL_BYTES = 64 << 10


def measure_storage(session: Session) -> None:
    """In seconds."""
    worker = session.start_with_package(__name__, peer="fsspec")
    for row in _ROWS:
        for column in (OURS, PEER):
            session.add(row, column, worker, "time", row, column, session.sizes.large_bytes)
    session.run(session.sizes.storage_rounds)


def _answer(folder: Path) -> None:
    import fsspec
    import numpy as np
    from support import bucket
    from support.programs import built_program

    import tensorwell as tw

    os.environ.update(bucket.ISOLATION)
    (folder / "s3").mkdir()
    out, command = folder / "out", built_program("tensorwell")

    def run(*words: object) -> Callable[[], object]:
        return lambda: subprocess.run(list(map(str, words)), check=True, capture_output=True)

    def prepare(row: str, ours: bool, size: int) -> Callable[[], object]:
        small = row in (SMALL_DISK, SMALL_BUCKET)
        count, shard = (size // MIB + 1, _SMALL_BYTES) if small else (SHARDS, size)
        plan = tw.Plan({"x": f"float32[{count},{shard // 4}] normal"}, shard_bytes=shard)
        if row == WEIGHTS:
            np.save(folder / "w.npy", np.arange(1.0, 10**7 * size / (256 * MIB) + 1))
            recipe = f'int64[1000000] categorical(@"{folder}/w.npy")'
            (folder / "plan.json").write_text(json.dumps({"tensors": {"x": recipe}}))
            if not ours:
                return run(command, "digest", "--recipe", recipe)
            return run(command, "dataset", "write", folder / "plan.json", out)
        if row == DISK and not ours:
            amount = [f"count={count * shard}", "iflag=count_bytes", "bs=1M", "conv=fsync"]
            return run("dd", "if=/dev/zero", f"of={out}/x", *amount)
        if row == BUCKET and not ours:
            ready = {f"data/out/{i}": plan["x"][i].tobytes() for i in range(count)}
            return lambda: s3.files.pipe(ready)
        where = {"folder": out}
        if row in (BUCKET, SMALL_BUCKET):
            where = {"folder": "s3://data/out", "storage_options": s3.options}
        return lambda: tw.write_dataset(plan, **where, shards_in_flight=None if ours else 1)

    def measure(row: str, column: str, size: str) -> float:
        out.mkdir()
        work = prepare(row, column == OURS, int(size))
        os.sync()
        seconds = seconds_per_call(work)
        shutil.rmtree(out)
        with contextlib.suppress(FileNotFoundError):
            s3.files.rm("data/out", recursive=True)
        return seconds

    with contextlib.closing(bucket.S3Server(folder / "s3")) as s3:
        answer_requests(f"fsspec and s3fs {fsspec.__version__}, with SeaweedFS", measure)


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
