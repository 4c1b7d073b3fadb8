"""Tensors one after another."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tensorwell._spec import AnyShape, Distribution, Integer
from tensorwell._tensor import Counter, Tensor

if TYPE_CHECKING:
    from tensorwell._spec import AnyDType


class Cursor:
    """Draws tensors from a seed's stream, with the values that the C++ cursor gives.

    Each starts at the counter where the last ended, so no two overlap, and each has a recipe that
    makes it again by itself. A copy goes on from the same place. It is not thread-safe.

    Args:
        seed: From 0 to 2**64 - 1.
        name: Picks the stream. Name it after a test, and no test's draws move another's.
    """

    def __init__(self, seed: Integer = 0, name: str | None = None) -> None:
        start = Tensor(0, seed=seed, name=name)
        self._seed = start.seed
        self._counter = start.next_counter

    @property
    def seed(self) -> int:
        return self._seed

    @property
    def counter(self) -> Counter:
        """Where the next draw starts."""
        return self._counter

    def draw(
        self, shape: AnyShape, dtype: AnyDType = "float32", dist: str | Distribution | None = None
    ) -> Tensor:
        """The arguments are `Tensor`'s. After a refusal, the cursor stays where it was."""
        stream, offset = self._counter
        tensor = Tensor(shape, dtype, dist, seed=self._seed, stream=stream, offset=offset)
        self._counter = tensor.next_counter
        return tensor

    def __repr__(self) -> str:
        return f"<tensorwell.Cursor seed={self._seed} at {self._counter}>"
