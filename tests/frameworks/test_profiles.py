"""A short, seeded run of the comparison that scripts/compare-frameworks makes at length."""

import re
import subprocess
import sys

import pytest
from support.programs import PROJECT_ROOT

COMPARISON = PROJECT_ROOT / "tests" / "core" / "profiles" / "compare_frameworks.py"


@pytest.mark.parametrize(
    ("profile", "framework", "cases"),
    # JAX compiles each case.
    [
        ("torch", "torch", 5),
        ("torch-cuda", "torch", 5),
        ("jax", "jax", 1),
        ("numpy-default", "numpy", 5),
        ("numpy-legacy", "numpy", 5),
        ("numpy", "numpy", 5),
    ],
)
def test_a_profile_gives_its_frameworks_values(command_program, profile, framework, cases):
    pytest.importorskip(framework)
    flags = ["--command", command_program, "--seed", "1", "--cases", str(cases), "--scripts", "15"]
    result = subprocess.run(
        [sys.executable, COMPARISON, *flags, profile], capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"^[1-9]\d* passed, 0 failed$", result.stdout, re.MULTILINE)
