"""Chooses weights that a model can load."""

# Pickles made by 0.2.0 look for these functions here.
from tensorwell.models._weights.api import weights, write_weights

__all__ = ["weights", "write_weights"]
