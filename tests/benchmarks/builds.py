"""Compares the wheels with an ordinary build. `scripts/release-check wheel` runs it.

    python -m benchmarks.builds BUILD_FOLDER ENVIRONMENT

It prints how many times faster the wheels in that virtual environment are. The build's package must
be for this Python.
"""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from .workers import answer_requests, seconds_per_call, start_worker

ROUNDS = 15
MILLISECONDS = 100
RECIPES = [
    "float32[256,1024] uniform",
    "float32[256,1024] normal",
    "bfloat16[256,1024] normal",
    "float32[256,1024] gamma(2.5)",
    "int64[256,1024] uniform(0,32000)",
    "float32[256,1024] normal | softmax",
    "float32[256,1024] uniform | sort",
    "float32[256,1024] normal profile=torch",
]
OTHER_WORK = ["SHA-256", "a 4 by 4 tensor", "starting the command", "256 MiB from a server"]


def serve_as_worker(bin_dir: Path, address: str) -> None:
    import tensorwell as tw

    def command(*arguments: str) -> Callable[[], object]:
        line = [bin_dir / "tensorwell", *arguments]
        return lambda: subprocess.run(line, stdout=subprocess.DEVNULL, check=True)

    def fill(recipe: str) -> Callable[[], object]:
        out = tw.Tensor.from_recipe(recipe)[...]
        return lambda: tw.Tensor.from_recipe(recipe, threads=1).fill(out)

    others = [
        tw.Tensor(1 << 22, "uint32", "bits", threads=1).digest,
        lambda: tw.Tensor((4, 4), "float32", "normal")[...],
        command("--version"),
        command("gen", "--recipe", "float32[8192,8192]", "--server", address, "-o", "-"),
    ]
    calls = {recipe: fill(recipe) for recipe in RECIPES} | dict(
        zip(OTHER_WORK, others, strict=True)
    )
    answer_requests("ready", lambda work: seconds_per_call(calls[work], MILLISECONDS))


def compare(build: Path, environment: Path) -> None:
    ordinary = {"PYTHONPATH": os.pathsep.join([str(build / "python"), os.environ["PYTHONPATH"]])}
    builds = [
        (sys.executable, build / "bin", ordinary),
        (environment / "bin/python", environment / "bin", {}),
    ]
    with ExitStack() as stack:
        workers = []
        for python, bin_dir, variables in builds:
            flags = ["--listen", "127.0.0.1:0", "--log-level", "error"]
            server = stack.enter_context(start_worker([bin_dir / "tensorwell-server", *flags]))
            worker = [python, "-m", __spec__.name, "--worker", bin_dir, server.address]
            workers.append(stack.enter_context(start_worker(worker, environment=variables)))
        for work in RECIPES + OTHER_WORK:
            rounds = [[worker.measure("", work)[0] for worker in workers] for _ in range(ROUNDS)]
            ratio = statistics.median(first / second for first, second in rounds)
            seconds = statistics.median(second for _, second in rounds)
            print(f"{ratio:5.2f}  {work} ({1000 * seconds:.3g} ms)", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--worker", folder, server_address]:
            serve_as_worker(Path(folder), server_address)
        case [build_folder, environment_folder]:
            compare(Path(build_folder), Path(environment_folder))
        case _:
            sys.exit(__doc__)
