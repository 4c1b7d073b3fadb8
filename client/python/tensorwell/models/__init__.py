"""From a model to a plan: of valid inputs, or of weights that load."""

from tensorwell.models._feed import feed
from tensorwell.models._inputs import inputs
from tensorwell.models._weights import weights, write_weights

__all__ = ["feed", "inputs", "weights", "write_weights"]
