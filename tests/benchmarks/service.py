"""The sections on a shared server: batches, a client beside a greedy one, and declared costs.

As a program, this module is their worker: `python -m benchmarks.service SCRATCH`.
"""

import collections
import contextlib
import json
import shutil
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import loopback
from .session import OURS, PEER, Session
from .workers import answer_requests, python_worker, seconds_per_call, start_worker

CPP = "1,000 tensors of 4 KB in C++, beside 1,000 calls"
PYTHON = "The same in Python"
DATASET = "100 shards from 10^6 weights, beside in-process"
DECLARED = "Time over declared work"
IN_BLOCKS = "Time in a server's blocks over time in one piece"

_ENDLESS = "float32[250000000000] normal"
_FAR = {"recipe": "int32[100000000000] uniform(0,1000) profile=tflite", "slice": "-1"}
_SPARSE = {"recipe": "float32[100000000,256]" + " | sparse(1,256)" * 16, "slice": ":,0"}
_PERMUTATION = {"recipe": "int64[25000000] permutation profile=torch"}
# The method, its request, how many at once, and whether they are read.
LOADS: dict[str, tuple[str, dict[str, str], int, bool]] = {
    "1,024 unread streams": ("generate", {"recipe": _ENDLESS}, 1024, False),
    "64 far tflite slices": ("generate", _FAR, 64, False),
    "An unread permutation of 191 MiB": ("generate", _PERMUTATION, 1, False),
    "900 digests": ("stream_digest", {"recipe": _ENDLESS}, 900, False),
    "8 digests of 16 sparse steps": ("stream_digest", _SPARSE, 8, False),
    "4 bulk streams": ("generate", {"recipe": _ENDLESS}, 4, True),
}
_SETTLING_SECONDS = 2
_FETCHES = 30


def measure_batches(session: Session) -> None:
    """In seconds."""
    address = loopback.start_server(session).address
    cpp, python = loopback.start_wire(session, "client"), session.start_with_package(__name__)
    for column, how in ((OURS, "batch"), (PEER, "calls")):
        session.add(CPP, column, cpp, "small-tensors", address, how)
        session.add(PYTHON, column, python, "time", PYTHON, column, address)
        session.add(DATASET, column, python, "time", DATASET, column, address, every=3)
    session.run(session.sizes.long_rounds)


def measure_sharing(session: Session) -> None:
    """In seconds: a 4 MiB fetch beside the load, and on the idle server just before it."""
    address = loopback.start_server(session).address
    python = session.start_with_package(__name__)
    for load in LOADS:
        session.add(load, PEER, python, "time", load, PEER, address)
        session.add(load, OURS, python, "time", load, OURS, address)
    session.run(session.sizes.large_rounds)


def measure_costs(session: Session) -> None:
    """Ratios: the worst over random recipes and windows."""
    worker = session.start([session.bin_dir / "benchmark-costs"], one_cpu=True)
    session.add([DECLARED, IN_BLOCKS], OURS, worker, "costs", session.sizes.recipes)
    session.run(1)


def _hog(folder: Path, load: str, address: str) -> None:
    """A stock stub, on one connection, until standard input ends."""
    from support.loads import NARROW_WINDOW
    from support.wire import Wire

    method, fields, count, reads = LOADS[load]
    request: dict[str, Any] = {"digest": fields} if method == "stream_digest" else fields
    stub = Wire(folder).connect(address, options=[] if reads else NARROW_WINDOW)
    calls = [getattr(stub, method)(**request) for _ in range(count)]
    for call in calls if reads else []:
        threading.Thread(target=collections.deque, args=(call, 0), daemon=True).start()
    print("started", flush=True)
    sys.stdin.read()


@contextlib.contextmanager
def _loaded(folder: Path, load: str, address: str) -> Iterator[None]:
    with start_worker(python_worker("service", str(folder), load, address)):
        time.sleep(_SETTLING_SECONDS)
        yield


def _answer(folder: Path) -> None:
    import numpy as np
    from support.programs import built_program

    import tensorwell as tw

    def small_tensors(address: str, batched: bool) -> float:
        plan = tw.Plan({f"t{i}": "float32[1024]" for i in range(1000)})
        if batched:
            return seconds_per_call(lambda: plan.read(server=address))
        tensors = [tw.Tensor.from_recipe(t.recipe, server=address) for t in plan.values()]
        return seconds_per_call(lambda: [tensor[...] for tensor in tensors])

    def dataset(address: str, remote: bool) -> float:
        np.save(folder / "w.npy", np.arange(1.0, 10**6 + 1))
        recipe = f'int32[100,262144] categorical(@"{folder}/w.npy")'
        plan = {"tensors": {"x": recipe}, "shard_bytes": 1 << 20}
        (folder / "plan.json").write_text(json.dumps(plan))
        shutil.rmtree(folder / "out", ignore_errors=True)
        command = [built_program("tensorwell"), "dataset", "write", folder / "plan.json"]
        command += [folder / "out", *(["--server", address] if remote else [])]
        return seconds_per_call(lambda: subprocess.run(command, check=True, capture_output=True))

    def fetch(address: str) -> float:
        tensor, out = tw.Tensor(1 << 20, "float32", "normal", server=address), np.ones(1 << 20, "f")
        return statistics.median(
            seconds_per_call(lambda: tensor.fill(out)) for _ in range(_FETCHES)
        )

    def measure(row: str, column: str, address: str) -> float:
        if row not in LOADS:
            return (small_tensors if row == PYTHON else dataset)(address, column == OURS)
        if column == PEER:
            time.sleep(_SETTLING_SECONDS / 2)
            return fetch(address)
        with _loaded(folder, row, address):
            return fetch(address)

    answer_requests("ready", measure)


if __name__ == "__main__":
    (_hog if sys.argv[2:] else _answer)(Path(sys.argv[1]), *sys.argv[2:])
