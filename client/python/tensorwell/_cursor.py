"""Draws tensors one after another from a stream."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING, Any

from tensorwell import _core
from tensorwell._spec import AnyShape, Distribution, Integer
from tensorwell._tensor import Counter, Tensor

if TYPE_CHECKING:
    from tensorwell._spec import AnyDType


class Cursor:
    """Draws tensors from a seed's stream, with the values that the C++ cursor gives.

    Each starts at the counter where the last ended, so no two overlap, and each has a recipe that
    makes it again by itself. A copy goes on from the same place. Threads may share one.

    Args:
        seed: From 0 to 2**64 - 1, or negative where the profile's framework takes that.
        name: Picks the stream. Name it after a test, and no test's draws move another's.
        profile: Follows a framework's generator instead: with "torch", the draws are those of a
            script's calls after `torch.manual_seed(seed)`. If a draw uses rejection sampling, the
            next must generate it once to find where it ends.
        offset: Where the first draw starts.
    """

    # Pickles record the attributes' names. These defaults serve pickles that lack them.
    _profile: str | None = None
    _unpassed: Tensor | None = None  # The last draw, until the counter has been moved past it.

    def __init__(
        self,
        seed: Integer = 0,
        name: str | None = None,
        *,
        profile: str | None = None,
        offset: Integer = 0,
    ) -> None:
        dtype = "float32" if profile is None else _core.dtype_for_cursor(str(profile))
        start = Tensor(0, dtype, seed=seed, name=name, offset=offset, profile=profile)
        self._seed = start.seed
        self._counter = Counter(start.stream, start.offset)
        self._profile = profile

    @property
    def seed(self) -> int:
        return self._seed

    @property
    def counter(self) -> Counter:
        """Where the next draw starts."""
        with self._lock:
            self._advance()
            return self._counter

    @property
    def profile(self) -> str | None:
        """The next draw's profile. Its options hold any state that earlier draws have left."""
        with self._lock:
            self._advance()
            return self._profile

    def draw(
        self,
        shape: AnyShape,
        dtype: AnyDType = "float32",
        dist: str | Distribution | Tensor | None = None,
    ) -> Tensor:
        """The arguments are `Tensor`'s. If they are invalid, the cursor does not move."""
        with self._lock:
            stream, offset = self.counter
            self._unpassed = Tensor(
                shape,
                dtype,
                dist,
                seed=self._seed,
                stream=stream,
                offset=offset,
                profile=self._profile,
            )
            return self._unpassed

    @property
    def _lock(self) -> threading.RLock:
        """Each process has its own, since a fork may copy one that another thread holds."""
        locks: dict[int, threading.RLock] = vars(self).setdefault("_locks", {})
        return locks.setdefault(os.getpid(), threading.RLock())

    def _advance(self) -> None:
        if self._unpassed is not None:
            stream, offset, self._profile = self._unpassed._source.generator.find_next_position()
            self._counter, self._unpassed = Counter(stream, offset), None

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return {key: value for key, value in vars(self).items() if key != "_locks"}

    def __repr__(self) -> str:
        with self._lock:
            if self._profile is None:
                return f"<tensorwell.Cursor seed={self._seed} at {self.counter}>"
            last = self._unpassed
            where = f"at {self._counter}" if last is None else f"after a draw from {self._counter}"
            return f"<tensorwell.Cursor seed={self._seed} profile={self._profile} {where}>"
