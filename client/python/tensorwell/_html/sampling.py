"""Picks a window that stands for a tensor, and is quick to read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorwell import _core
from tensorwell._sources.source import TensorSource

_MAX_WORK = 1 << 24  # About 5 ms, which leaves room for a low estimate and a slow machine.
_DIVISORS = (1, 4, 16)


class Sample(NamedTuple):
    slices: tuple[slice, ...]
    reader: _core.Reader
    is_whole: bool
    is_corner: bool


def spread(source: TensorSource, most: int) -> list[int]:
    """How many indices to take on each axis, for about `most` elements that are not too long."""
    most = min(most, 16 * most // source.dtype.itemsize)
    counts = list(source.shape)
    by_size = sorted(range(len(counts)), key=counts.__getitem__)
    for done, axis in enumerate(by_size):
        counts[axis] = min(counts[axis], max(1, round(most ** (1 / (len(counts) - done)))))
        most = max(1, most // counts[axis])
    return counts


def find(source: TensorSource, counts: Sequence[int], longest_row: int) -> Sample | None:
    """Up to so many indices on each axis: evenly spaced if that is cheap, and else the first.

    The last resort is `longest_row` elements of the first row, which suits a sequential profile.
    None if no sample is cheap, as when every element needs a long row sorted.
    """
    fewer = [[max(-(-count // by), min(count, 4)) for count in counts] for by in _DIVISORS]
    first_row = [1] * (len(counts) - 1) + [longest_row]
    for take, choices in (_spaced, fewer), (_corner, [*fewer, first_row]):
        for choice in choices:
            slices = tuple(map(take, source.shape, choice))
            reader = source.open(slices)
            if reader.work <= _MAX_WORK:
                return Sample(slices, reader, tuple(reader.shape) == source.shape, take is _corner)
    return None


def _spaced(size: int, count: int) -> slice:
    # An odd step does not fall in with blocks, or with patterns such as 2:4 sparsity.
    return slice(0, size, -(-size // count) | 1)


def _corner(size: int, count: int) -> slice:
    return slice(0, min(size, count), 1)


def as_floats(source: TensorSource, values: NDArray[Any]) -> NDArray[np.float64]:
    """A packed element becomes two values, and a complex one its magnitude."""
    if source.generator.is_packed:
        halves = np.stack([values & 15, values >> 4], axis=-1).reshape(*values.shape[:-1], -1)
        values = halves.view(source.generator.dtype.removesuffix("_x2"))
    with np.errstate(all="ignore"):
        return (np.abs(values) if values.dtype.kind == "c" else values).astype(np.float64)
