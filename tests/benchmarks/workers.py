"""The processes that do the measured work.

A worker prints one line when it is ready: what it is, or "missing: " and why. It then reads
requests, a line of tab-separated fields each, and answers each with a line of numbers, which is
empty if it does not have that work. Only one works at a time, so they can share a CPU.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

MISSING = "missing: "

Command = Sequence[str | Path]


class BenchmarkError(Exception):
    """Something went wrong, so there is no figure to report."""


class Worker:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        self.pid = process.pid
        self.greeting = self._read_line()

    @property
    def is_missing(self) -> bool:
        return self.greeting.startswith(MISSING)

    @property
    def address(self) -> str:
        """Where a server said that it listens."""
        return self.greeting.removeprefix("listening on ")

    def measure(self, *fields: object) -> list[float]:
        if self.is_missing:
            return []
        print(*fields, sep="\t", file=self._process.stdin, flush=True)
        return [float(word) for word in self._read_line().split()]

    def _read_line(self) -> str:
        assert self._process.stdout is not None
        line = self._process.stdout.readline()
        if not line:
            raise BenchmarkError(f"{self._process.args!r} ended with status {self._process.wait()}")
        return line.strip()


@contextmanager
def start_worker(
    command: Command, *, one_cpu: bool = False, environment: Mapping[str, str] | None = None
) -> Iterator[Worker]:
    """With `one_cpu`, the worker and all its threads run on the same CPU as every other such."""
    cpus = os.sched_getaffinity(0)
    with subprocess.Popen(
        [str(word) for word in command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, **(environment or {})},
        # This hook makes Python fork, which is unsafe in a worker that has used gRPC.
        preexec_fn=(lambda: os.sched_setaffinity(0, {max(cpus)})) if one_cpu else None,
    ) as process:
        try:
            yield Worker(process)
        finally:
            process.kill()


def python_worker(module: str, *arguments: str) -> Command:
    return [sys.executable, "-m", f"{__package__}.{module}", *arguments]


def answer_requests(greeting: str, measure: Callable[..., float | None]) -> None:
    """The worker's side, in Python. `measure` takes a request's fields after the first."""
    print(greeting, flush=True)
    for line in sys.stdin:
        sample = measure(*line.rstrip("\n").split("\t")[1:])
        print("" if sample is None else sample, flush=True)


def seconds_per_call(call: Callable[[], object], milliseconds: int = 0, batch: int = 1) -> float:
    """Makes a batch of calls, and then more batches until `milliseconds` have passed."""
    start, calls, seconds = time.perf_counter(), 0, 0.0
    while not calls or 1000 * seconds < milliseconds:
        for _ in range(batch):
            call()
        calls, seconds = calls + batch, time.perf_counter() - start
    return seconds / calls
