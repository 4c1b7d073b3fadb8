"""From a model to a plan: of valid inputs, or of weights that load."""

from tensorwell.models._feed import feed
from tensorwell.models._inputs import inputs
from tensorwell.models._weights import weights, write_weights

__all__ = ["feed", "inputs", "weights", "write_weights"]

# Pickles and tracebacks then use the public names, which stay when private modules move.
for _name in __all__:
    globals()[_name].__module__ = __name__
