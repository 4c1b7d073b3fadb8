"""Python's exit on a machine so busy that our threads stall between any two of their steps."""

import os
import subprocess
import sys

import pytest
from support.programs import built_program
from support.server import PATIENCE_SECONDS

pytest.importorskip("tensorwell")

EXIT_WHILE_WRITING = """
import itertools, sys, threading, time
import tensorwell as tw
plan = tw.Plan({"x": "uint8[20000]"}, shard_bytes=100)
tw.write_dataset({"tensors": {"x": "uint8[1]"}}, "memory://first")
def forever():
    for n in itertools.count():
        tw.write_dataset(plan, f"memory://{n}")
threading.Thread(target=forever, daemon=True).start()
class SlowToDie:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)
sys.modules["slow"] = SlowToDie()
time.sleep(0.1)
"""


@pytest.mark.parametrize("attempt", range(4))  # One alone can miss the moment.
def test_python_exits_cleanly_while_threads_enter_and_leave_it(attempt):
    result = subprocess.run(
        [sys.executable, "-c", EXIT_WHILE_WRITING],
        env={**os.environ, "LD_PRELOAD": str(built_program("libslow_locks.so"))},
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE_SECONDS,
    )
    assert (result.returncode, result.stderr) == (0, "")
