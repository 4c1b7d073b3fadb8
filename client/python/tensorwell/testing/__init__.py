"""Finds a kernel's bugs, by running it beside a reference on inputs that break kernels.

>>> from tensorwell.testing import check
>>> check(softmax, reference, {"x": "float32[M,N]"}, dims={"M": range(1, 9), "N": range(1, 999)})
"""

from tensorwell.testing._api import check, compare
from tensorwell.testing._results import CheckFailure, CheckReport

__all__ = ["CheckFailure", "CheckReport", "check", "compare"]

for _name in __all__:
    globals()[_name].__module__ = __name__
