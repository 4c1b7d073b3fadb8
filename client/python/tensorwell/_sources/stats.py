"""What a window's values are like."""

from __future__ import annotations

import dataclasses
from contextlib import closing

import numpy as np

from tensorwell import _core
from tensorwell._sources.source import TensorSource


@dataclasses.dataclass(frozen=True)
class Stats:
    """A summary of values. A complex or packed element is two, and a string one for each byte.

    Attributes:
        min: With `max`, `mean` and `std`, of the finite values, or NaN if there are none. The
            bounds of integers and bools are exact ints.
        std: Of the population, as `numpy.std` gives.
        histogram: The counts and the edges of up to 64 bins of the finite values, in the order of
            `numpy.histogram`'s result. A bin does not include its upper edge.
    """

    count: int
    nan_count: int
    inf_count: int
    zero_count: int
    min: float
    max: float
    mean: float
    std: float
    histogram: tuple[tuple[int, ...], tuple[float, ...]] = dataclasses.field(repr=False)


def of_window(source: TensorSource, reader: _core.Reader) -> Stats:
    counter = _core.StatsCounter(reader)
    with closing(source.chunks(reader)) as chunks:
        for chunk in chunks:
            counter.add(np.frombuffer(chunk, np.uint8))
    counts, bounds, moments, (bins, edges) = counter.result()
    is_whole = bins and not source.generator.dtype.startswith(("float", "bfloat", "complex"))
    low, high = map(int if is_whole else float, bounds)
    return Stats(*counts, low, high, *moments, (tuple(bins), tuple(edges)))
