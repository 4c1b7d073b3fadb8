"""Compiles C++ kernels for ctypes."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path


@functools.cache
def load(source):
    """The library of the .cc file at the path `source`, compiled once in each process."""
    # A loaded library outlives its file.
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / f"{Path(source).stem}.so"
        subprocess.run(
            ["c++", "-std=c++20", "-O2", "-shared", "-fPIC", source, "-o", library], check=True
        )
        return ctypes.CDLL(str(library))
