"""Chooses weights that a model can load."""

from tensorwell.models._weights.api import weights, write_weights

__all__ = ["weights", "write_weights"]
