"""Permutations, of a whole tensor or of each line along an axis."""

import numpy as np

from .dtypes import require
from .engines import MASK32


def _mix(v):
    v = (v ^ v >> 16) * 0x85EBCA6B & MASK32
    v = (v ^ v >> 13) * 0xC2B2AE35 & MASK32
    return v ^ v >> 16


def _feistel_pass(x, bits, keys, inverse):
    low_bits = bits // 2
    high_bits = bits - low_bits
    hi, lo = x >> low_bits, x % 2**low_bits
    combine = np.subtract if inverse else np.add
    for r in reversed(range(12)) if inverse else range(12):
        if r % 2 == 0:
            hi = combine(hi, _mix(lo ^ keys[r])) % 2**high_bits
        else:
            lo = combine(lo, _mix(hi ^ keys[r])) % 2**low_bits
    return hi << low_bits | lo


def permuted(scalars, line, place, n, inverse=False):
    """The value at each place of each line of n, from the planes that `scalars` reads."""
    if n <= 256:
        wanted, which = np.unique(line, return_inverse=True)
        draws = scalars.at((wanted[:, None] * n + np.arange(n, dtype=np.uint64)).ravel()).draw(0)
        order = np.argsort(draws.reshape(-1, n), kind="stable")
        return (order if inverse else np.argsort(order))[which, place]
    keys = np.array([scalars.at(line).word(r) for r in range(12)])
    x = place.copy()
    outside = np.ones(len(x), bool)
    while outside.any():
        x[outside] = _feistel_pass(x[outside], (n - 1).bit_length(), keys[:, outside], inverse)
        outside = x >= n
    return x


def lines(scalars, axis):
    """Each scalar's line and its place in that line, and the length of a line."""
    require(scalars.spec.shape or axis in (None, 0, -1), f"the shape has no axis {axis}")
    if axis is None or not scalars.spec.shape:
        return np.zeros_like(scalars.indices), scalars.indices, scalars.spec.size
    return scalars.along(axis)


def permutation(scalars, inverse=False, axis=None):
    dtype = scalars.spec.dtype
    line, place, n = lines(scalars, axis)
    require(n - 1 <= dtype.greatest, f"{dtype.name} does not hold {n - 1}")
    return dtype.integers(permuted(scalars, line, place, n, inverse))
