"""Compiles C++ kernels, and calls them on NumPy arrays."""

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


class View(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("shape", ctypes.c_int64 * 3),
        ("strides", ctypes.c_int64 * 3),
    )


def call(source, name, arrays, *others):
    """Passes each array as a `View` of view.h, and then the other arguments."""
    function = getattr(load(source), name)
    function.restype = None
    views = (
        View(a.ctypes.data, a.shape, tuple(s // a.itemsize for s in a.strides)) for a in arrays
    )
    function(*views, *others)
