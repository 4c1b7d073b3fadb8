"""Deterministic random tensors of any size: the same bytes on every machine.

>>> import tensorwell as tw
>>> t = tw.Tensor((10**6, 10**6), "bfloat16", "normal(0,0.02)", seed=42, name="q")
>>> t[10:20, ::1000].shape
(10, 1000)

None of this randomness is fit for secrets.
"""

import pkgutil as _pkgutil

from tensorwell import _core
from tensorwell._c_library import get_include, get_library
from tensorwell._cursor import Cursor
from tensorwell._datasets.api import verify_dataset, write_dataset
from tensorwell._datasets.reading import (
    Dataset,
    DatasetStatus,
    StoredTensor,
    dataset_status,
    open_dataset,
)
from tensorwell._datasets.shards import BadShard, DatasetReport
from tensorwell._interop.arrow import ArrowTable
from tensorwell._plan import Plan
from tensorwell._server import Server, ServerError
from tensorwell._shuffle import shuffle, unshuffle
from tensorwell._sources.stats import Stats
from tensorwell._spec import Distribution, Step
from tensorwell._tensor import Counter, Quantized, Tensor

__version__ = _core.VERSION

# Stubs that protoc generates are `tensorwell.v1`, which this package would otherwise hide.
__path__ = _pkgutil.extend_path(__path__, __name__)

__all__ = [
    "ArrowTable",
    "BadShard",
    "Counter",
    "Cursor",
    "Dataset",
    "DatasetReport",
    "DatasetStatus",
    "Distribution",
    "Plan",
    "Quantized",
    "Server",
    "ServerError",
    "Stats",
    "Step",
    "StoredTensor",
    "Tensor",
    "dataset_status",
    "get_include",
    "get_library",
    "open_dataset",
    "shuffle",
    "unshuffle",
    "verify_dataset",
    "write_dataset",
]

# Pickles and tracebacks then use the public names, which stay when private modules move.
for _name in __all__:
    globals()[_name].__module__ = __name__
