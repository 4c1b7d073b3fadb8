"""Chooses valid inputs for a model."""

from tensorwell.models._inputs.api import inputs

__all__ = ["inputs"]
