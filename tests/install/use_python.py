"""Prints the SHA-256 of a recipe's tensor: use_python.py RECIPE [SERVER | --own-server].

The last starts the `tensorwell-server` that is on the path, and reads from that.
"""

import contextlib
import ctypes
import hashlib
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np

import tensorwell as tw
from tensorwell.testing import check

package = Path(tw.__file__).parent
assert package.is_relative_to(sys.prefix), f"{package} is not the installed package"
assert (package / "py.typed").is_file() and (package / "_core.pyi").is_file()
[plugin] = metadata.entry_points(group="pytest11", name="tensorwell")
assert (package.parent / plugin.module / "__init__.py").is_file()
command = Path(sys.prefix, "bin", "tensorwell-model")
assert "weights" in subprocess.check_output([command, "--help"], text=True)
assert check(np.abs, np.fabs, {"x": "float32[3]"}, cases=5).cases == 5
assert Path(tw.get_include(), "tensorwell.h").is_file()
assert Path(tw.get_include(), "tensorwell/v1/tensor_service.proto").is_file()
version = ctypes.CDLL(tw.get_library()).tw_version
version.restype = ctypes.c_char_p
assert version().decode() == tw.__version__

with contextlib.ExitStack() as stack:
    servers = sys.argv[2:]
    if servers == ["--own-server"]:
        command = ["tensorwell-server", "--listen", "127.0.0.1:0", "--log-level", "error"]
        server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(server.terminate)
        servers = server.stdout.readline().split()[-1:]
        assert servers, "the server did not start"
    tensor = tw.Tensor.from_recipe(sys.argv[1], server=servers or None)
    print(hashlib.sha256(np.asarray(tensor).tobytes()).hexdigest())
