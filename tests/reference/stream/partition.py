"""Rows of whole numbers that have a given sum."""

import numpy as np

from .conversion import from_exact
from .dtypes import require, whole_number


def _places(scalars, rows, length, m, n):
    """Each row's m places among n, in ascending order."""
    sets, a = [set() for _ in rows], 0
    while missing := [(t, i) for t, found in enumerate(sets) for i in range(m - len(found))]:
        draws = scalars.at([rows[t] * length + i for t, i in missing]).draw(a)
        for (t, _), draw in zip(missing, draws.tolist(), strict=True):
            p = draw * n
            if p % 2**64 >= 2**64 % n:
                sets[t].add(p >> 64)
        a += 1
    return map(sorted, sets)


def partition(scalars, total, min=0):
    dtype = scalars.spec.dtype
    row, column, length = scalars.along(-1)
    units = whole_number(total) - length * whole_number(min)
    require(min >= 0 and units >= 0, "the parts cannot have that total")
    require(units + int(min) <= dtype.greatest_in_sequence, "the dtype lacks a part")
    n, draws_bars = units + length - 1, length - 1 <= units
    rows, which = np.unique(row, return_inverse=True)
    parts = np.zeros((len(rows), length), object)
    drawn = _places(scalars, rows.tolist(), length, length - 1 if draws_bars else units, n)
    for part, places in zip(parts, drawn, strict=True):
        if draws_bars:
            part += np.diff(np.array([-1, *places, n], object)) - 1
        else:
            for earlier_units, place in enumerate(places):
                part[place - earlier_units] += 1
    return from_exact(parts[which, column] + int(min), dtype)
