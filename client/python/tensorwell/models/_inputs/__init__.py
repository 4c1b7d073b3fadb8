"""Chooses valid inputs for a model."""

# Pickles made by 0.2.0 look for this function here.
from tensorwell.models._inputs.api import inputs

__all__ = ["inputs"]
