"""The section that times whole calls from Python, beside PyTorch's, and the command."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from .session import OURS, PEER, Session
from .workers import MISSING, BenchmarkError, answer_requests, python_worker, seconds_per_call
from .works import MIB

SMALL_ARRAY = "A 4 x 4 array, beside `torch.randn`"
SMALL_TENSOR = "A 4 x 4 PyTorch tensor, beside `torch.randn`"
MEDIUM_ARRAY = "A 64 x 64 array, beside `torch.randn`"
MEDIUM_TENSOR = "A 64 x 64 PyTorch tensor, beside `torch.randn`"
LARGE_TENSOR = "A PyTorch tensor of 16 MiB, beside `torch.randn`"
COMMAND = "`tensorwell gen` on two threads, beside two processes"
INTERRUPT = "Ctrl-C during a table of 3 x 10^7 weights, beside building it"

_SIDES = {SMALL_ARRAY: 4, SMALL_TENSOR: 4, MEDIUM_ARRAY: 64, MEDIUM_TENSOR: 64, LARGE_TENSOR: 2048}
_INTERRUPTS = 7


def measure_callers(session: Session) -> None:
    """In seconds."""
    paths = [Path(__file__).parents[1], session.bin_dir.parent / "python"]
    worker = session.start(
        python_worker("callers", str(session.bin_dir / "tensorwell")),
        peer="torch.randn",
        environment={"PYTHONPATH": os.pathsep.join(map(str, paths))},
    )
    sizes = session.sizes
    amounts = {
        **dict.fromkeys(_SIDES, sizes.milliseconds),
        COMMAND: sizes.stream_bytes // 8,
        INTERRUPT: 3 * 10**7 * sizes.large_bytes // (256 * MIB),
    }
    for row, amount in amounts.items():
        for column in (OURS, PEER):
            every = 10 if row == INTERRUPT else 1
            session.add(row, column, worker, "time", row, column, amount, every=every)
    session.run(sizes.rounds)


def _generate(program: str, processes: int, count: int) -> None:
    recipe = f"float32[{count // processes}] normal"
    command = [program, "gen", "--recipe", recipe, "--threads", str(2 // processes), "-o", "-"]
    started = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(processes)]
    statuses = [process.wait() for process in started]
    if any(statuses):
        raise BenchmarkError(f"{command} failed")


def _longest_wait(build: Callable[[], object]) -> float:
    """From a signal to its exception, over signals that are spread through the work."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    whole, waits = seconds_per_call(build), []
    for index in range(1, _INTERRUPTS + 1):
        delay = whole * index / (_INTERRUPTS + 1)
        due = time.perf_counter() + delay
        with contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, delay)
            build()
            time.sleep(whole + 1)
        waits.append(time.perf_counter() - due)
    return max(waits)


def _answer(program: str) -> None:
    try:
        import numpy as np
        import torch

        import tensorwell as tw
    except ImportError as error:
        print(MISSING + " ".join(str(error).split()))
        return
    torch.set_num_threads(1)
    seeds = itertools.count()

    def from_spec(row: str, ours: bool) -> Callable[[], object]:
        shape = (_SIDES[row],) * 2
        if not ours:
            return lambda: torch.randn(shape)
        if row in (SMALL_ARRAY, MEDIUM_ARRAY):
            return lambda: tw.Tensor(shape, "float32", "normal", seed=next(seeds))[...]
        if row == LARGE_TENSOR:  # The others are too small for a second thread.
            return lambda: tw.Tensor(shape, dist="normal", seed=next(seeds), threads=1).to_torch()
        return lambda: tw.Tensor(shape, "float32", "normal", seed=next(seeds)).to_torch()

    def measure(row: str, column: str, amount_text: str) -> float:
        ours, amount = column == OURS, int(amount_text)
        if row == COMMAND:
            return seconds_per_call(lambda: _generate(program, 1 if ours else 2, amount))
        if row == INTERRUPT:
            weights = tw.Distribution("categorical", np.arange(1.0, amount + 1))
            timer = _longest_wait if ours else seconds_per_call
            return timer(lambda: tw.Tensor(1, "int64", weights)[...])
        return seconds_per_call(from_spec(row, ours), amount, 1 if row == LARGE_TENSOR else 100)

    answer_requests(torch.__version__, measure)


if __name__ == "__main__":
    _answer(sys.argv[1])
