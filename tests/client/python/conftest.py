"""Finds the package that the build laid out, and runs programs that import it."""

import importlib.util
import os
import subprocess
import sys
import textwrap

import pytest
from support import programs
from support.server import PATIENCE_SECONDS

_built = programs.BIN_DIR.parent / "python"
if importlib.util.find_spec("tensorwell") is None and (_built / "tensorwell").is_dir():
    sys.path.insert(0, str(_built))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_built), os.getenv("PYTHONPATH")]))


@pytest.fixture(scope="session")
def run_python():
    """Runs code in a new interpreter, with `np` and `tw` imported, and returns what it prints."""

    def run(code, *arguments, imports="import sys, numpy as np, tensorwell as tw"):
        program = imports + "\n" + textwrap.dedent(code)
        result = subprocess.run(
            # Python aborts if it exits while a daemon thread is writing to a buffered stderr.
            [sys.executable, "-u", "-c", program, *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE_SECONDS,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    return run


@pytest.fixture(scope="session")
def start_cluster():
    """`start_cluster(3)` gives the client of that many Dask workers on loopback. Close it."""
    return lambda workers: pytest.importorskip("distributed").Client(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        set_as_default=False,
    )


@pytest.fixture(scope="module")
def client(start_cluster):
    with start_cluster(2) as started:
        yield started


@pytest.fixture(scope="session")
def golden():
    """Each (digest, recipe) that pins the stream or a profile."""
    files = sorted((programs.PROJECT_ROOT / "tests" / "data").glob("golden*.txt"))
    lines = [line.strip() for file in files for line in file.read_text().splitlines()]
    cases = [tuple(line.split(None, 1)) for line in lines if line and not line.startswith("#")]
    assert cases, "tests/data has no golden digests"
    return cases
