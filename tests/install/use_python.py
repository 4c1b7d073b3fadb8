"""Prints the SHA-256 of a recipe's tensor: use_python.py RECIPE [SERVER]."""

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

tensor = tw.Tensor.from_recipe(sys.argv[1], server=sys.argv[2:] or None)
print(hashlib.sha256(np.asarray(tensor).tobytes()).hexdigest())
